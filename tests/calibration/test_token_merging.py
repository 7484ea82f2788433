"""Token merging, on a tiny SigLIP. `tests/test_quality.py` has the default model's accuracy."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from owcl_calibration.export import checkpoint, from_checkpoint, token_merging, writer
from owcl_calibration.export.encoder_graph import EncoderGraph
from owcl_calibration.export.original import run
from owcl_stream.runtime.bundle import Bundle, ExportJob, Preprocessing

SIZE = 104  # 169 patches


@pytest.fixture(scope="module")
def original(tiny_siglip):
    job = ExportJob(str(tiny_siglip), "", size=SIZE)
    return replace(from_checkpoint.convert(job), write_text_model=None)


def merges(folder):
    return "TopK" in {node.op_type for node in onnx.load(folder / "int8.onnx").graph.node}


def test_merging_equal_tokens_changes_nothing(tiny_siglip):
    """Each image has two kinds of patch, in unequal numbers, and no positions."""
    model, _ = checkpoint.Checkpoint(str(tiny_siglip)).image_encoder()
    checkpoint.resize(model, SIZE)
    model.tensors["offset"][:] = 0
    crops = np.zeros((2, SIZE, SIZE, 3), np.uint8)
    crops[0, :24], crops[1, :, 40:] = (255, 40, 0), (0, 90, 250)
    shape = Preprocessing(SIZE, (0.5,) * 3, (0.5,) * 3), [model.depth]
    graph = token_merging.MergingGraph(model)
    merged = run(graph.of_images(*shape), crops, batched=True)
    assert graph._count < 0.6 * 169
    np.testing.assert_allclose(merged, run(EncoderGraph(model).of_images(*shape), crops), atol=1e-5)


def test_int8_merges_only_if_it_still_agrees_with_the_original(original, tmp_path):
    writer.save(original, ["int8"], tmp_path / "good")
    assert merges(tmp_path / "good")

    def spoilt():
        graph = original.merging_graph()
        graph.graph.node[-1].op_type = "Neg"
        return graph

    writer.save(replace(original, merging_graph=spoilt), ["int8"], tmp_path / "bad")
    assert not merges(tmp_path / "bad")
    assert Bundle.open(tmp_path / "bad").manifest.models["int8"].agreement > 0.99
