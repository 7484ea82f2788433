"""CIFAR-100 as its publisher ships it: the binary or the Python version, packed or unpacked."""

import io
import pickle
import tarfile
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from owcl_calibration.datasets.picture import Picture
from owcl_stream.domain import labels
from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources.frame import printable

_BINARY = ("fine_label_names.txt", "train.bin", "test.bin")
_PYTHON = ("meta", "train", "test")
_SIDE = 32
_PIXELS = 3 * _SIDE * _SIDE  # a plane of red, then of green, then of blue
_ARRAY_PARTS = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy.core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "_reconstruct"),
}

Half = tuple[list[int], Image]  # N labels, and pixels (N, 3072)


def has_layout(path: Path) -> bool:
    is_packed = path.name.lower().endswith((".tar.gz", ".tgz", ".tar"))
    return is_packed or any((path / names[0]).is_file() for names in (_BINARY, _PYTHON))


def load(root: Path) -> list[Picture]:
    name = printable(root)
    try:
        found = _files(root)
        classes, halves = _binary(found) if _BINARY[0] in found else _python(found)
        classes = [labels.clean(one) for one in classes]
        return [
            Picture(f"{name}/{half}/{at}", classes[label], half == "test", partial(_as_ppm, planes))
            for half, (numbers, pixels) in zip(("train", "test"), halves, strict=True)
            for at, (label, planes) in enumerate(zip(numbers, pixels, strict=True))
        ]
    except KeyError as error:
        cause = f"it lacks {error}"
    except IndexError:
        cause = "it has fewer class names than classes"
    except (
        *(tarfile.TarError, zlib.error, EOFError, pickle.UnpicklingError),
        *(ValueError, TypeError, AttributeError),
    ) as error:
        cause = reason(error)
    raise OwclError(f"{name} is not CIFAR-100 as published ({cause}); get it again")


def _files(root: Path) -> dict[str, bytes]:
    wanted = {*_BINARY, *_PYTHON}
    if root.is_dir():
        return {name: (root / name).read_bytes() for name in wanted if (root / name).is_file()}
    with tarfile.open(root) as archive:
        return {
            Path(member.name).name: file.read()
            for member in archive
            if Path(member.name).name in wanted and (file := archive.extractfile(member))
        }


def _binary(found: dict[str, bytes]) -> tuple[list[str], list[Half]]:
    """A record is the coarse label, the fine label and the pixels."""
    names, *halves = (found[name] for name in _BINARY)
    if any(len(half) % (2 + _PIXELS) for half in halves):
        raise ValueError("it ends within an image")
    records = [np.frombuffer(half, np.uint8).reshape(-1, 2 + _PIXELS) for half in halves]
    return names.decode("utf-8-sig").split(), [(r[:, 1].tolist(), r[:, 2:]) for r in records]


def _python(found: dict[str, bytes]) -> tuple[list[str], list[Half]]:
    meta, *halves = (_Unpickler(io.BytesIO(found[n]), encoding="latin1").load() for n in _PYTHON)
    return meta["fine_label_names"], [(one["fine_labels"], one["data"].pixels()) for one in halves]


class _Array:
    """Stands in for NumPy's classes, so that a pickle gets to run no code, not even NumPy's."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._content = state[-1]

    def pixels(self) -> Image:
        content = self._content  # text, if Python 2 wrote it
        raw = content.encode("latin1") if isinstance(content, str) else content
        return np.frombuffer(raw, np.uint8).reshape(-1, _PIXELS)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Array]:
        if (module, name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it calls for {name!r} of {module!r}, which is no array")
        return _Array


def _as_ppm(planes: Image) -> bytes:
    return b"P6 %d %d 255\n" % (_SIDE, _SIDE) + planes.reshape(3, -1).T.tobytes()
