"""Direct calls to NVIDIA's driver."""

import ctypes
import os
from dataclasses import dataclass
from functools import cache

from owcl_stream.domain.arrays import Image

Version = tuple[int, int]

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # of CUdevice_attribute, in cuda.h


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: Version
    driver_cuda: Version  # the newest CUDA that its driver supports


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def has_gpu() -> bool:
    return gpu() is not None


def gpu() -> Gpu | None:
    """The first visible GPU, which is the one that ONNX Runtime uses."""
    try:
        driver = _driver()
    except OSError:
        return None
    device, version, major, minor = (ctypes.c_int() for _ in range(4))
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.pointer(device), 0):
        return None
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetAttribute(ctypes.pointer(major), _CAPABILITY_MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.pointer(minor), _CAPABILITY_MINOR, device)
    driver.cuDriverGetVersion(ctypes.pointer(version))  # 12080 for CUDA 12.8
    driver_cuda = version.value // 1000, version.value % 1000 // 10
    return Gpu(name.value.decode(errors="replace"), (major.value, minor.value), driver_cuda)


def pin(array: Image) -> bool:
    """Page-lock the array, for faster copies to the GPU. Returns whether that succeeded."""
    address, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
    return _driver().cuMemHostRegister_v2(address, size, 0) == 0


def unpin(array: Image) -> None:
    _driver().cuMemHostUnregister(ctypes.c_void_p(array.ctypes.data))


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
