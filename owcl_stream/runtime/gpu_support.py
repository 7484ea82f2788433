"""What ONNX Runtime needs for an NVIDIA GPU: a driver, a recent enough card, and libraries."""

import ctypes
import importlib
import io
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import onnxruntime

from owcl_stream.domain.errors import OwclError
from owcl_stream.runtime import cuda, jetson

_MIN_DRIVER = {12: 525, 13: 580}  # by CUDA's major version
_MIN_CAPABILITY = {12: (6, 0), 13: (7, 5)}  # the oldest kernels in the wheels for that CUDA
_MIN_TENSORRT_CAPABILITY = (7, 5)
CUDA_12_HINT = "install owcl in a new environment with `pip install '.[gpu-cuda12]'`"


class ProviderUnavailable(OwclError):
    """The provider cannot be used at all, so trying another precision is pointless."""

    code = "unavailable"


def cuda_major() -> int | None:
    """The major version of the CUDA that this ONNX Runtime was built for, if it records one."""
    version = getattr(onnxruntime, "cuda_version", None)
    return int(version.split(".")[0]) if version else None


def check_hardware() -> None:
    """Raise ProviderUnavailable if the card or its driver is too old for this ONNX Runtime."""
    gpu, major = cuda.gpu(), cuda_major()
    if not gpu or major not in _MIN_DRIVER:
        return
    runtime = f"ONNX Runtime {onnxruntime.__version__}"
    if gpu.capability < (oldest := _MIN_CAPABILITY[major]):
        raise ProviderUnavailable(
            f"{gpu.name} has compute capability {cuda.dotted(gpu.capability)}, and {runtime} needs "
            f"{cuda.dotted(oldest)} or more",
            CUDA_12_HINT if gpu.capability >= _MIN_CAPABILITY[12] else "use --device cpu",
        )
    if gpu.driver_cuda[0] < major:
        hint = f"install NVIDIA's driver {_MIN_DRIVER[major]} or later"
        raise ProviderUnavailable(
            f"the driver supports CUDA {cuda.dotted(gpu.driver_cuda)}, and {runtime} needs {major}",
            f"{hint}, or {CUDA_12_HINT}" if gpu.driver_cuda[0] == 12 else hint,
        )


def preload(provider: str) -> None:
    """Load the libraries that pip has installed, as the system's loader does not search there."""
    with redirect_stdout(io.StringIO()):  # it prints, and stdout is for results
        onnxruntime.preload_dlls()
    if provider == "tensorrt":
        with suppress(ImportError):  # TensorRT may be installed on the system instead
            importlib.import_module("tensorrt_libs")  # the import loads them


def loader_error(provider: str) -> str | None:
    """Why the provider's library does not load. ONNX Runtime only writes that to its own log.

    Call it only after ONNX Runtime has tried: the library crashes if it is initialised alone.
    """
    if sys.platform != "linux":
        return None
    folder = Path(onnxruntime.__file__).parent / "capi"
    for name in dict.fromkeys([provider, "cuda"]):  # TensorRT leaves some nodes to CUDA
        try:
            ctypes.CDLL(str(folder / f"libonnxruntime_providers_{name}.so"))
        except OSError as error:
            return str(error)
    return None


def install_hint(cause: str) -> str:
    """How to install the library that the loader's message names."""
    if "libcuda.so" in cause:
        return "install NVIDIA's driver, and give a container the GPU"
    if "libnvdla" in cause:
        return "`sudo apt install nvidia-l4t-dla-compiler` on the host, or use --device cuda"
    if jetson.is_jetson():
        return "`sudo apt install nvidia-jetpack`, on JetPack 6.1 or a later 6.x"
    if "libnvinfer" in cause or "libnvonnxparser" in cause:
        if (gpu := cuda.gpu()) and gpu.capability < _MIN_TENSORRT_CAPABILITY:
            return "use --device cuda, as this card is too old for the TensorRT that owcl installs"
        if cuda_major() == 12 and sys.version_info >= (3, 11):
            return "`pip install 'tensorrt-cu12-libs==10.14.*'`, or use --device cuda"
        return "`pip install '.[tensorrt]'` in owcl's folder, or use --device cuda"
    extra = "gpu-cuda12" if cuda_major() == 12 else "gpu"
    return f"`pip install '.[{extra}]'` in owcl's folder, or use --device cpu"


def runtime_hint() -> str:
    """How to replace an ONNX Runtime that was built without a provider."""
    install = "run deploy/install again" if jetson.is_jetson() else "`pip install '.[gpu]'`"
    return f"uninstall ONNX Runtime, and {install}; or choose another --device"
