"""A GPU's setup, with the real ONNX Runtime, and stand-ins for the driver and TensorRT."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest

from owcl_stream import OwclError
from owcl_stream.perception.encoder import Encoder
from owcl_stream.runtime import cuda, gpu_support, providers
from owcl_stream.tools.doctor import devices
from owcl_stream.tools.doctor.probe import ProbeOutcome
from tests.devices import HAS_CUDA

LIBRARIES = Path(onnxruntime.__file__).parent / "capi"
OPEN_TENSORRT = """
from owcl_stream.runtime import cuda
from owcl_stream.tools.doctor.probe import SessionProbe
cuda.has_gpu = lambda: True
try:
    SessionProbe("tensorrt").run()
except Exception as error:
    print(error)
"""


class Driver:
    """The calls of libcuda that describe a card. Each returns 0 for success."""

    def __init__(self, capability, version):
        self._attributes, self._version = dict(zip((75, 76), capability, strict=True)), version
        self.cuInit = self.cuDeviceGet = lambda *_: 0

    def cuDeviceGetName(self, name, size, device):
        ctypes.memmove(name, b"Card", 4)

    def cuDeviceGetAttribute(self, value, attribute, device):
        value[0] = self._attributes[attribute]

    def cuDriverGetVersion(self, version):
        version[0] = self._version


@pytest.mark.parametrize(
    ("wheel", "capability", "driver", "expected"),
    [
        ("13.0", (7, 5), 13000, "ok: Card has compute capability 7.5, and a driver for CUDA 13.0"),
        ("13.0", (12, 0), 13010, "ok: .* 12.0, and a driver for CUDA 13.1"),
        ("12.8", (6, 1), 12020, "ok: .* 6.1, and a driver for CUDA 12.2"),
        ("13.0", (8, 6), 12080, "fault: the driver supports CUDA 12.8.* 580 or later, or .*cuda12"),
        ("12.2", (8, 6), 11040, "fault: the driver supports CUDA 11.4.* 525 or later$"),
        ("13.0", (7, 0), 13000, "fault: .* capability 7.0, .* needs 7.5 or more.*gpu-cuda12"),
        ("13.0", (5, 2), 12020, "fault: .* capability 5.2, .*--device cpu"),
    ],
)
def test_the_doctor_checks_the_driver_and_the_card(
    monkeypatch, wheel, capability, driver, expected
):
    monkeypatch.setattr(onnxruntime, "cuda_version", wheel, raising=False)
    monkeypatch.setattr(cuda, "_driver", lambda: Driver(capability, driver))
    (found,) = devices.check("auto", {})
    assert re.match(expected, f"{found.status}: {found.what}; {found.hint}")


def test_a_run_names_a_driver_that_is_too_old(bundle, monkeypatch):
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0", raising=False)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(cuda, "_driver", lambda: Driver((8, 6), 12040))
    with pytest.raises(OwclError, match="driver 580"):
        Encoder(bundle, "cuda")


def test_a_card_without_kernels_is_not_blamed_on_the_bundle(bundle, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDA error 209: no kernel image is available for execution")

    monkeypatch.setattr(providers, "open_session", fail)
    with pytest.raises(OwclError, match=r"no kernels for this GPU.*gpu-cuda12"):
        Encoder(bundle, "cuda")


@pytest.mark.parametrize(("capability", "is_advised"), [((7, 0), False), ((7, 5), True)])
def test_tensorrt_is_advised_only_for_a_card_that_it_supports(monkeypatch, capability, is_advised):
    monkeypatch.setattr(cuda, "_driver", lambda: Driver(capability, 12040))
    hint = gpu_support.install_hint("libnvinfer.so.10: cannot open shared object file")
    assert ("pip install" in hint, "--device cuda" in hint) == (is_advised, True)


def stand_in_library(path, needs=None):
    """A small library of ONNX Runtime's under another name, perhaps with a missing dependency."""
    original = b"libonnxruntime_providers_shared.so"
    data = (LIBRARIES / original.decode()).read_bytes()
    for old, new in {original: path.name, b"libgcc_s.so.1": needs or "libgcc_s.so.1"}.items():
        assert old in data
        data = data.replace(old, new.encode().ljust(len(old), b"\0"))
    path.write_bytes(data)


@pytest.mark.skipif(HAS_CUDA, reason="there is a GPU to be had")
@pytest.mark.skipif(
    not (LIBRARIES / "libonnxruntime_providers_tensorrt.so").exists(),
    reason="this ONNX Runtime was built without TensorRT",
)
def test_the_library_that_is_missing_is_named_with_its_cure(tmp_path):
    system, package = tmp_path / "system", tmp_path / "tensorrt_libs"
    system.mkdir()
    major = gpu_support.cuda_major()
    for name in (f"libcublas.so.{major}", f"libcudart.so.{major}", "libcudnn.so.9"):
        stand_in_library(system / name)

    def failure():
        paths = {"LD_LIBRARY_PATH": str(system), "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-c", OPEN_TENSORRT]
        return subprocess.check_output(command, text=True, cwd=tmp_path, env=os.environ | paths)

    assert re.search(r"libnvinfer\.so\.10: cannot open .*pip install .*tensorrt", failure())

    # As on a JetPack host whose TensorRT lacks a library of the driver.
    stand_in_library(system / "libnvinfer.so.10", needs="libnvdla.so")
    stand_in_library(system / "libnvonnxparser.so.10")
    assert re.search(r"libnvdla\.so: cannot open .*nvidia-l4t-dla-compiler", failure())

    # pip's TensorRT is outside the loader's path, and loads its libraries when it is imported.
    (system / "libnvinfer.so.10").unlink()
    package.mkdir()
    stand_in_library(package / "libnvinfer.so.10")
    shutil.move(system / "libnvonnxparser.so.10", package)
    loads = (f"ctypes.CDLL({str(library)!r})" for library in list(package.iterdir()))
    (package / "__init__.py").write_text("\n".join(["import ctypes", *loads]))
    assert "undefined symbol" in failure()  # every library was found, but they are only stand-ins


def test_the_doctor_gives_the_cure_for_the_missing_library(monkeypatch):
    monkeypatch.setattr(cuda, "has_gpu", lambda: True)
    outcomes = {"tensorrt": ProbeOutcome(False, "libx.so is missing", "install x")}
    found = list(devices.check("tensorrt", outcomes))[-1]
    assert (found.status, "libx.so" in found.what, found.hint) == ("fault", True, "install x")
