"""ONNX Runtime: providers, engines and buffers; and bundles."""
