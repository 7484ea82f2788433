"""The little that is asked of NVIDIA's driver itself."""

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
    """Lock the array's pages, so that a copy to the GPU needs no staging. Tell if that worked."""
    address, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
    return _driver().cuMemHostRegister_v2(address, size, 0) == 0


def unpin(array: Image) -> None:
    _driver().cuMemHostUnregister(ctypes.c_void_p(array.ctypes.data))


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
