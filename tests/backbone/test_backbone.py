import json
import shutil

import numpy as np
import onnxruntime
import pytest

from owcl_stream import OwclError
from owcl_stream.arrays import unit
from owcl_stream.backbone import providers
from owcl_stream.backbone.bundle import Bundle
from owcl_stream.backbone.preprocess import crop
from owcl_stream.backbone.session import Backbone
from tests.things import COLOURS, view
from tests.tiny import SIZE

CROPS = [crop(view(name), SIZE) for name in COLOURS]
HAS_CUDA = providers.has_gpu() and "CUDAExecutionProvider" in onnxruntime.get_available_providers()


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle.folder, tmp_path / "copy")


def test_the_cpu_runs_int8(bundle):
    backbone = Backbone(bundle, "cpu")
    assert (backbone.provider, backbone.precision) == ("cpu", "int8")


def test_a_frames_embedding_does_not_depend_on_its_batch(bundle):
    backbone = Backbone(bundle, "cpu")
    alone = np.concatenate([backbone.embed([one]) for one in CROPS[:5]])
    assert np.array_equal(backbone.embed(CROPS[:5]), alone)


@pytest.mark.skipif(HAS_CUDA, reason="there is a GPU to be had")
@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_asking_for_a_gpu_that_cannot_be_had_is_an_error(bundle, device):
    with pytest.raises(OwclError, match=f"{device}.*--device"):
        Backbone(bundle, device)
    assert Backbone(bundle, "auto").provider == "cpu"


@pytest.mark.skipif(HAS_CUDA, reason="there is a GPU to be had")
@pytest.mark.filterwarnings("ignore")
def test_onnx_runtime_falling_back_to_the_cpu_is_an_error(bundle, monkeypatch):
    monkeypatch.setattr(providers, "has_gpu", lambda: True)
    with pytest.raises(OwclError, match="cannot run on cuda"):
        Backbone(bundle, "cuda")


@pytest.mark.gpu
@pytest.mark.skipif(not HAS_CUDA, reason="there is no NVIDIA GPU with ONNX Runtime for it")
@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_gpu_runs_fp16_and_agrees_with_the_cpu(bundle, device):
    gpu, cpu = Backbone(bundle, device), Backbone(bundle, "cpu")
    assert gpu.provider != "cpu"
    assert gpu.precision == "fp16"
    assert np.sum(unit(gpu.embed(CROPS)) * unit(cpu.embed(CROPS)), axis=1).min() > 0.99


def test_a_damaged_model_is_refused(copy):
    (copy / "int8.onnx").write_bytes((copy / "fp32.onnx").read_bytes())
    with pytest.raises(OwclError, match=r"int8\.onnx is missing or damaged"):
        Backbone(Bundle.open(copy), "cpu")


@pytest.mark.parametrize(
    ("change", "cause"), [({"format": 2}, "upgrade"), ({"models": 1}, "damaged")]
)
def test_a_manifest_that_cannot_be_used_is_refused(copy, change, cause):
    manifest = copy / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(OwclError, match=cause):
        Bundle.open(copy)


def test_the_model_sees_the_centre_square_of_the_region():
    red, green, blue = view("red"), view("green"), view("blue")
    frame = np.hstack([red, green, blue])
    assert np.array_equal(crop(frame, 64), green)
    assert np.array_equal(crop(frame, 64, (0, 0, 1 / 3, 1)), red)
