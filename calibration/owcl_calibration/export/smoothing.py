"""Moving a transformer's activation outliers into its weights, so that int8 loses less accuracy.

int8 gives a whole tensor one scale, and a few channels of a transformer are far larger than the
others. Dividing a channel by a factor, and multiplying the weights that read it by the same,
changes no result in floating point (Xiao et al., "SmoothQuant", 2023).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from owcl_calibration.export.encoder_graph import EncoderGraph
from owcl_calibration.export.original import cpu_session
from owcl_calibration.export.transformer import Transformer, scale_outputs
from owcl_stream.domain.arrays import Floats

Build = Callable[[EncoderGraph], onnx.ModelProto]


def smoothed(model: Transformer, build: Build, examples: NDArray[Any]) -> Transformer:
    """A copy of the model, smoothed for these inputs of the graph that `build` makes."""
    peaks, tensors = _peaks(model, build, examples), dict(model.tensors)

    def absorb(*layers: str) -> Floats:
        """Scale up the layers' weights by input channel. Returns the inverse, for their input."""
        peak, names = peaks[layers[0]], {f"{layer}.weight" for layer in layers} & tensors.keys()
        weights = np.concatenate([tensors[name] for name in sorted(names)])
        rows = weights / np.abs(weights).max(axis=1, keepdims=True).clip(1e-12)
        importance = np.linalg.norm(rows, axis=0)
        excess = (peak / np.median(peak).clip(1e-6)).clip(1)
        factor = np.sqrt(excess / (importance / np.median(importance)).clip(0.01))
        tensors.update({name: tensors[name] * factor for name in names})
        return 1 / factor

    for block in (name.removesuffix(".key") for name in peaks if name.endswith(".key")):
        attention = (f"{block}.{layer}" for layer in ("key", "query", "value"))
        scale_outputs(tensors, f"{block}.norm1", absorb(*attention))
        scale_outputs(tensors, f"{block}.value", absorb(f"{block}.out"))
        scale_outputs(tensors, f"{block}.norm2", absorb(f"{block}.up"))
        tensors[f"{block}.gain"] = tensors[f"{block}.gain"] * absorb(f"{block}.down")
    return replace(model, tensors=tensors)


def _peaks(model: Transformer, build: Build, examples: NDArray[Any]) -> dict[str, Floats]:
    """The largest magnitude in each input channel of each linear layer."""
    built = build(graph := EncoderGraph(model))
    outputs = [
        graph.op("ReduceMax", graph.op("Abs", inputs), [0, 1], keepdims=0)
        for inputs in graph.layer_inputs.values()
    ]
    built.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    session, source = cpu_session(built), built.graph.input[0].name
    found = [session.run(outputs, {source: example[None]}) for example in examples]
    peaks = (np.max(layer, axis=0) for layer in zip(*found, strict=True))
    return dict(zip(graph.layer_inputs, peaks, strict=True))
