"""The cache of TensorRT's engines. It is only trusted while it matches its checksums.

ONNX Runtime writes an engine in place and reads it back unchecked, so a power cut would corrupt it.
"""

import logging
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

import onnxruntime
from filelock import FileLock
from platformdirs import user_cache_path

from owcl_stream.domain.errors import reason
from owcl_stream.runtime.bundle import Bundle, Precision, sha256

Started = TypeVar("Started")

_CHECKSUM_FILE = "SHA256SUMS"

log = logging.getLogger(__name__)


def folder(bundle: Bundle, precision: Precision) -> Path:
    """The cache folder. Its name identifies the weights, which ONNX Runtime's own key omits."""
    checksum = bundle.manifest.models[precision].sha256[:16]
    return user_cache_path("owcl") / "engines" / f"{checksum}-{onnxruntime.__version__}"


def with_cache(cache: Path, start: Callable[[Path | None], Started]) -> Started:
    """Call `start`, which loads the engine from the folder, or builds one and saves it there."""
    with ExitStack() as stack:
        with suppress(OSError):  # a cache that cannot be written may still be read
            cache.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(f"{cache}.lock"))  # the learner may use it too
        if _is_intact(cache):
            try:
                return _start_and_write_checksums(cache, start)
            except Exception as error:  # ONNX Runtime's exceptions have no common base
                if "deserializ" not in str(error):  # its error for another version's engine
                    raise
        try:
            _clear(cache)
        except OSError as error:
            _warn_unwritable(cache, error)
            return start(None)
        return _start_and_write_checksums(cache, start)


def _checksums(cache: Path) -> bytes:
    files = sorted(file for file in cache.iterdir() if file.name != _CHECKSUM_FILE)
    return "".join(f"{sha256(file)}  {file.name}\n" for file in files).encode()


def _is_intact(cache: Path) -> bool:
    with suppress(OSError):
        return (cache / _CHECKSUM_FILE).read_bytes() == _checksums(cache)
    return False


def _clear(cache: Path) -> None:
    if cache.exists():
        if any(cache.iterdir()):
            log.warning("the engine in %s is damaged or out of date; building it again", cache)
        shutil.rmtree(cache)
    cache.mkdir(parents=True)


def _start_and_write_checksums(cache: Path, start: Callable[[Path], Started]) -> Started:
    try:
        return start(cache)
    finally:  # an engine is worth keeping even if its CUDA graph has failed
        try:
            if not _is_intact(cache):
                (cache / _CHECKSUM_FILE).write_bytes(_checksums(cache))
        except OSError as error:
            _warn_unwritable(cache, error)


def _warn_unwritable(cache: Path, error: OSError) -> None:
    cause = f"{cache} cannot be written ({reason(error)}), so TensorRT takes minutes at each start"
    log.warning("%s; make it writable, or set XDG_CACHE_HOME", cause)
