"""CIFAR-100 as published: the binary or the Python version, packed or unpacked."""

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

_Subset = tuple[list[int], Image]  # N labels, and pixels (N, 3072)


def has_layout(path: Path) -> bool:
    is_packed = path.name.lower().endswith((".tar.gz", ".tgz", ".tar"))
    return is_packed or any((path / names[0]).is_file() for names in (_BINARY, _PYTHON))


def load(root: Path) -> list[Picture]:
    name = printable(root)
    try:
        found = _files(root)
        classes, subsets = _binary(found) if _BINARY[0] in found else _python(found)
        classes = [labels.clean(label) for label in classes]
        return [
            Picture(f"{name}/{subset}/{n}", classes[label], subset == "test", partial(_ppm, planes))
            for subset, (numbers, pixels) in zip(("train", "test"), subsets, strict=True)
            for n, (label, planes) in enumerate(zip(numbers, pixels, strict=True))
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
    raise OwclError(f"{name} is not CIFAR-100 as published ({cause})", "get it again", "damaged")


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


def _binary(found: dict[str, bytes]) -> tuple[list[str], list[_Subset]]:
    """A record is the coarse label, the fine label and the pixels."""
    names, *subsets = (found[name] for name in _BINARY)
    if any(len(subset) % (2 + _PIXELS) for subset in subsets):
        raise ValueError("it ends within an image")
    records = [np.frombuffer(subset, np.uint8).reshape(-1, 2 + _PIXELS) for subset in subsets]
    return names.decode("utf-8-sig").split(), [(r[:, 1].tolist(), r[:, 2:]) for r in records]


def _python(found: dict[str, bytes]) -> tuple[list[str], list[_Subset]]:
    files = (io.BytesIO(found[name]) for name in _PYTHON)
    meta, *subsets = (_ArrayUnpickler(file, encoding="latin1").load() for file in files)
    return meta["fine_label_names"], [(s["fine_labels"], s["data"].pixels()) for s in subsets]


class _PickledArray:
    """Replaces NumPy's classes, so that a pickle cannot run any code, not even NumPy's."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._content = state[-1]

    def pixels(self) -> Image:
        content = self._content  # text, if Python 2 wrote it
        raw = content.encode("latin1") if isinstance(content, str) else content
        return np.frombuffer(raw, np.uint8).reshape(-1, _PIXELS)


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_PickledArray]:
        if (module, name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it refers to {module!r}.{name!r}, which is no array")
        return _PickledArray


def _ppm(planes: Image) -> bytes:
    return b"P6 %d %d 255\n" % (_SIDE, _SIDE) + planes.reshape(3, -1).T.tobytes()
