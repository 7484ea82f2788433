"""A user's own ONNX image encoder, wrapped to have a bundle's input and output."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, compose, helper, numpy_helper

from owcl_calibration.export.original import OriginalModel, normalised
from owcl_stream.domain.arrays import Floats, Image, Ints
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.runtime.bundle import INPUT, OUTPUT, ExportJob, Preprocessing, sha256


def convert(job: ExportJob) -> OriginalModel:
    """The model takes normalised RGB, channels first or last. Its first output is the embedding."""
    path = Path(job.model)
    try:
        session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no common base
        raise OwclError(f"{path} cannot be loaded as an ONNX model: {reason(error)}") from None
    source, *others = session.get_inputs()
    shape = source.shape
    if others or source.type != "tensor(float)" or len(shape) != 4 or 3 not in (shape[1], shape[3]):
        raise OwclError(f"{path} must take one float32 batch of RGB images, and nothing else")
    channels_first = shape[1] == 3
    size = shape[2] if isinstance(shape[2], int) else job.size
    if not (size and job.mean and job.std):
        hint = "give --mean and --std, such as 0.485,0.456,0.406 and 0.229,0.224,0.225"
        hint += "" if size else ", and --size"
        raise OwclError(f"{path} does not say how its images are normalised", hint)
    preprocessing = Preprocessing(size, job.mean, job.std)

    def run(crop: Image) -> Floats:
        pixels = normalised(crop[None], preprocessing)
        feed = {source.name: pixels if channels_first else pixels.transpose(0, 2, 3, 1)}
        return session.run(None, feed)[0][0]

    try:
        probe = run(np.zeros((size, size, 3), np.uint8))
    except Exception as error:
        raise OwclError(f"{path} fails on one {size}×{size} image: {reason(error)}") from None
    has_tokens = probe.ndim == 2  # then the first is the class token
    if not has_tokens and probe.size != max(probe.shape, default=0):
        raise OwclError(f"{path} gives a feature map {probe.shape}", "pool it to a vector first")

    def embed(crops: Image) -> Floats:
        return np.stack([(run(crop)[0] if has_tokens else run(crop)).ravel() for crop in crops])

    graph = compose.add_prefix(onnx.load(path), "own/")
    _wrap(graph.graph, f"own/{source.name}", preprocessing, channels_first, has_tokens)
    batch = 1 if shape[0] == 1 else "batch"
    describe = helper.make_tensor_value_info
    graph.graph.input.append(describe(INPUT, TensorProto.UINT8, [batch, size, size, 3]))
    graph.graph.output.append(describe(OUTPUT, TensorProto.FLOAT, [batch, "width"]))
    weights = sha256(path) + _external_weights(path)
    return OriginalModel(path.name, weights, preprocessing, lambda _: graph, embed, ("fp32",))


def _external_weights(path: Path) -> str:
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    files = {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}
    return "".join(sha256(path.parent / name) for name in sorted(files))


def _wrap(
    graph: onnx.GraphProto,
    source: str,
    preprocessing: Preprocessing,
    channels_first: bool,
    has_tokens: bool,
) -> None:
    constants: dict[str, Floats | Ints] = {
        "mean": np.array(preprocessing.mean, np.float32) * 255,
        "std": np.array(preprocessing.std, np.float32) * 255,
        "first": np.array([0], np.int64),
    }
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    node, result = helper.make_node, graph.output[0].name
    axes = [0, 3, 1, 2] if channels_first else [0, 1, 2, 3]
    nodes = [
        node("Cast", [INPUT], ["pixels"], to=TensorProto.FLOAT),
        node("Sub", ["pixels", "mean"], ["centred"]),
        node("Div", ["centred", "std"], ["normalised"]),
        node("Transpose", ["normalised"], [source], perm=axes),
        *graph.node,
        *([node("Gather", [result, "first"], ["token"], axis=1)] if has_tokens else []),
        node("Flatten", ["token" if has_tokens else result], [OUTPUT]),
    ]
    del graph.node[:], graph.output[:]
    graph.node.extend(nodes)
    graph.input.remove(next(value for value in graph.input if value.name == source))
