"""A user's own ONNX image encoder, wrapped to have a bundle's input and output."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, compose, helper, numpy_helper

from owcl_calibration.export.original import OriginalModel, normalised
from owcl_stream.domain.arrays import Floats, Image, Ints
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.runtime.bundle import INPUT, OUTPUT, ExportJob, Pooling, Preprocessing, sha256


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
    _check_pooling(path, probe, pooling := job.pooling)

    def embed(crops: Image) -> Floats:
        outputs = np.stack([run(crop) for crop in crops])
        if pooling:
            return outputs[:, 0] if pooling == "first" else outputs.sum(axis=1)
        return outputs.reshape(len(crops), -1)

    graph = compose.add_prefix(onnx.load(path), "own/")
    _wrap(graph.graph, f"own/{source.name}", preprocessing, channels_first, pooling)
    batch = 1 if shape[0] == 1 else "batch"
    describe = helper.make_tensor_value_info
    graph.graph.input.append(describe(INPUT, TensorProto.UINT8, [batch, size, size, 3]))
    graph.graph.output.append(describe(OUTPUT, TensorProto.FLOAT, [batch, "width"]))
    weights = sha256(path) + _external_weights(path) + " mean" * (pooling == "mean")
    return OriginalModel(path.name, weights, preprocessing, lambda _: graph, embed, ("fp32",))


def _check_pooling(path: Path, output: Floats, pooling: Pooling | None) -> None:
    """Nothing in a graph says whether its first token is a class token, so the user must."""
    is_vector = output.size == max(output.shape, default=0)
    if not is_vector and output.ndim != 2:
        raise OwclError(f"{path} gives a feature map {output.shape}", "pool it to a vector first")
    if not is_vector and not pooling:
        hint = "give --pooling first if the first is a class token, and otherwise --pooling mean"
        raise OwclError(f"{path} gives {len(output)} tokens for an image", hint)
    if pooling and output.ndim != 2:
        raise OwclError(f"{path} gives one vector for an image", "leave out --pooling")


def _external_weights(path: Path) -> str:
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    files = {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}
    return "".join(sha256(path.parent / name) for name in sorted(files))


def _wrap(
    graph: onnx.GraphProto,
    source: str,
    preprocessing: Preprocessing,
    channels_first: bool,
    pooling: Pooling | None,
) -> None:
    constants: dict[str, Floats | Ints] = {
        "mean": np.array(preprocessing.mean, np.float32) * 255,
        "std": np.array(preprocessing.std, np.float32) * 255,
        "first": np.array([0], np.int64),
    }
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    node, result = helper.make_node, graph.output[0].name
    axes = [0, 3, 1, 2] if channels_first else [0, 1, 2, 3]
    pool = node("Identity", [result], ["pooled"])
    if pooling == "first":
        pool = node("Gather", [result, "first"], ["pooled"], axis=1)
    elif pooling == "mean":  # ReduceMean's form depends on the model's opset; Einsum's does not
        pool = node("Einsum", [result], ["pooled"], equation="btw->bw")
    nodes = [
        node("Cast", [INPUT], ["pixels"], to=TensorProto.FLOAT),
        node("Sub", ["pixels", "mean"], ["centred"]),
        node("Div", ["centred", "std"], ["normalised"]),
        node("Transpose", ["normalised"], [source], perm=axes),
        *graph.node,
        pool,
        node("Flatten", ["pooled"], [OUTPUT]),
    ]
    del graph.node[:], graph.output[:]
    graph.node.extend(nodes)
    graph.input.remove(next(value for value in graph.input if value.name == source))
