"""From pixels to embeddings: the bundle, the preprocessing and the ONNX Runtime session."""
