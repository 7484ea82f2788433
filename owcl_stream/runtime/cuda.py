"""Direct calls to NVIDIA's driver."""

import ctypes
import os
from functools import cache

from owcl_stream.domain.arrays import Image


def has_gpu() -> bool:
    try:
        return _driver().cuInit(0) == 0
    except OSError:
        return False


def pin(array: Image) -> bool:
    """Page-lock the array, for faster copies to the GPU. Returns whether that succeeded."""
    address, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
    return _driver().cuMemHostRegister_v2(address, size, 0) == 0


def unpin(array: Image) -> None:
    _driver().cuMemHostUnregister(ctypes.c_void_p(array.ctypes.data))


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
