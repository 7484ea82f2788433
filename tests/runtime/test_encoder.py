import json
import shutil

import numpy as np
import onnx
import pytest

from owcl_stream import OwclError
from owcl_stream.domain.arrays import unit
from owcl_stream.perception.crops import crop, cut, region_box
from owcl_stream.perception.encoder import Encoder
from owcl_stream.runtime import cuda
from owcl_stream.runtime.bundle import Bundle, sha256
from tests.devices import HAS_CUDA, ON_A_GPU
from tests.things import COLOURS, view
from tests.tiny import SIZE

CROPS = [crop(view(name), SIZE) for name in COLOURS]


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle.folder, tmp_path / "copy")


def test_the_cpu_runs_int8(bundle):
    encoder = Encoder(bundle, "cpu")
    assert (encoder.provider, encoder.precision) == ("cpu", "int8")


def test_a_frames_embedding_does_not_depend_on_its_batch(bundle):
    encoder = Encoder(bundle, "cpu")
    alone = np.concatenate([encoder.embed([image]) for image in CROPS[:5]])
    assert np.array_equal(encoder.embed(CROPS[:5]), alone)


@pytest.mark.skipif(HAS_CUDA, reason="there is a GPU to be had")
@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_asking_for_a_gpu_that_is_unavailable_is_an_error(bundle, device):
    with pytest.raises(OwclError, match=f"{device}.*--device"):
        Encoder(bundle, device)
    assert Encoder(bundle, "auto").provider == "cpu"


@pytest.mark.skipif(HAS_CUDA, reason="there is a GPU to be had")
@pytest.mark.filterwarnings("ignore")
def test_onnx_runtime_falling_back_to_the_cpu_is_an_error(bundle, monkeypatch):
    monkeypatch.setattr(cuda, "has_gpu", lambda: True)
    with pytest.raises(OwclError, match="cannot run on cuda"):
        Encoder(bundle, "cuda")


@pytest.mark.parametrize("cameras", [1, 16])
@pytest.mark.parametrize(
    "device", [pytest.param(device, marks=ON_A_GPU) for device in ("auto", "cuda")]
)
def test_a_gpu_runs_fp16_and_agrees_with_the_cpu(bundle, device, cameras):
    gpu, cpu = Encoder(bundle, device, cameras), Encoder(bundle, "cpu")
    assert gpu.provider != "cpu"
    assert (gpu.precision, gpu.is_graph) == ("fp16", cameras == 1)
    for batch in (CROPS, CROPS[:1], CROPS[::-1], CROPS[1:2], CROPS * 3):
        assert np.sum(unit(gpu.embed(batch)) * unit(cpu.embed(batch)), axis=1).min() > 0.99


@pytest.mark.skipif(HAS_CUDA, reason="there is a GPU to be had")
@pytest.mark.filterwarnings("ignore")
def test_a_gpu_that_cannot_be_used_is_skipped_with_a_warning(bundle, monkeypatch, caplog):
    monkeypatch.setattr(cuda, "has_gpu", lambda: True)
    assert Encoder(bundle).provider == "cpu"
    assert [line.split()[0] for line in caplog.messages] == ["tensorrt", "cuda"]


def test_a_gpu_is_not_given_int8(copy):
    bundle = Bundle.open(copy)
    del bundle.manifest.models["fp32"], bundle.manifest.models["fp16"]
    with pytest.raises(OwclError, match="int8 is for the CPU"):
        Encoder(bundle, "cuda")


def test_the_graph_has_no_step_that_a_gpu_would_hand_to_the_cpu(bundle):
    steps = {node.op_type for node in onnx.load(bundle.folder / "fp16.onnx").graph.node}
    assert "MatMul" in steps
    assert "Pad" not in steps


def collapse(folder, precision, factor):
    """Simulate faulty arithmetic: the file passes its checksum, but gives wrong embeddings."""
    model = onnx.load(path := folder / f"{precision}.onnx")
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 3:  # the class token and the positions
            corrupt = onnx.numpy_helper.to_array(tensor) + factor * np.arange(tensor.dims[2])
            tensor.raw_data = corrupt.astype(np.float32).tobytes()
    onnx.save(model, path)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["models"][precision]["sha256"] = sha256(path)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("factor", [100, np.nan])
def test_a_precision_that_collapses_is_skipped_with_a_warning(copy, caplog, factor):
    collapse(copy, "int8", factor)
    assert Encoder(Bundle.open(copy), "cpu").precision == "fp32"
    assert "int8 model fails on cpu: its embedding of the reference" in caplog.text


def test_a_bundle_that_collapses_in_every_precision_is_refused(copy):
    collapse(copy, "fp32", 100)
    bundle = Bundle.open(copy)
    del bundle.manifest.models["int8"], bundle.manifest.models["fp16"]
    with pytest.raises(OwclError, match="reference picture is wrong"):
        Encoder(bundle, "cpu")


def test_the_model_sees_the_centre_square_of_the_region():
    red, green, blue = view("red"), view("green"), view("blue")
    frame = np.hstack([red, green, blue])
    assert np.array_equal(crop(frame, 64), green)
    assert np.array_equal(crop(cut(frame, region_box(frame, (0, 0, 1 / 3, 1))), 64), red)


@pytest.mark.parametrize("side", [100, 128, 131, 480, 1080])
def test_detail_too_fine_for_the_model_is_averaged_away(side):
    noise = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    square = crop(noise, 64)
    assert square.shape == (64, 64, 3)
    assert square.std() < 4 / 3 * noise.std() * 64 / side  # a last, bilinear step keeps 2/3
