"""For `owcl bench`: a model with a bundle's input and output, which sees only the mean colour."""

from functools import partial
from pathlib import Path

import onnx

from owcl_calibration.export import writer
from owcl_calibration.export.graph import Graph, images
from owcl_calibration.export.original import OriginalModel, run
from owcl_stream.head.projection import normal
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import INPUT, Bundle

_STRIDE = 14  # it reads every 14th pixel
_COLOUR_SCALE = 60  # colours further apart than this, of 255, get unrelated embeddings


def _mean_colour_encoder(size: int, embedding_size: int) -> onnx.ModelProto:
    graph, waves = Graph(), normal("stand-in", 3, embedding_size)
    pixels = graph.op("Slice", INPUT, [0, 0], [size, size], [1, 2], [_STRIDE, _STRIDE])
    pixels = graph.op("Cast", pixels, to=onnx.TensorProto.FLOAT)
    colours = graph.op("Sub", graph.op("ReduceMean", pixels, [1, 2], keepdims=0), 128.0)
    angles = graph.op("Add", graph.op("MatMul", colours, waves / _COLOUR_SCALE), waves[0] / 3)
    return graph.finish(images(size), graph.op("Cos", angles), embedding_size)


def _save(folders: list[str], _: object) -> None:
    template, out = map(Path, folders)
    manifest = Bundle.open(template).manifest
    shape = manifest.preprocessing
    graph = _mean_colour_encoder(shape.size, manifest.embedding_size)
    model = OriginalModel("a stand-in", "", shape, lambda _: graph, partial(run, graph), ("fp32",))
    writer.save(model, [], out)


if __name__ == "__main__":
    process.run_child(_save, list[str], grace_s=0)
