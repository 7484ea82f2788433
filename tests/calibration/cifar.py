"""A few coloured things in CIFAR-100's two formats."""

import shutil
import struct
from pathlib import Path

import numpy as np

from tests.things import COLOURS, views

NAMES = list(COLOURS)


def half(name):
    """Fine labels, and images (N, 32, 32, 3)."""
    count, first = (8, 0) if name == "train" else (3, 50)
    images = np.stack([image for colour in NAMES for image in views(colour, count, first)])
    return np.repeat(range(len(NAMES)), count).tolist(), images[:, ::2, ::2]


def cifar_archive(parent, version):
    """Beside it lies the folder that it unpacks to."""
    (folder := parent / f"cifar-100-{version}").mkdir(parents=True)
    for name in ("train", "test"):
        labels, images = half(name)
        planes = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
        if version == "binary":
            records = np.column_stack([np.full(len(labels), 19), labels, planes])
            (folder / f"{name}.bin").write_bytes(records.astype(np.uint8).tobytes())
        else:
            (folder / name).write_bytes(_pickled({"fine_labels": labels, "data": planes}))
    if version == "binary":
        (folder / "fine_label_names.txt").write_text("\n".join(NAMES) + "\n")
    else:
        (folder / "meta").write_bytes(_pickled({"fine_label_names": NAMES}))
    return Path(shutil.make_archive(folder, "gztar", parent, folder.name))


def _pickled(value):
    return b"\x80\x02" + _python2(value) + b"."


def _python2(value):
    """As Python 2 pickled it, with bytes and text alike as `str`."""
    if isinstance(value, np.ndarray):
        dtype = b"cnumpy\ndtype\n" + _python2(("u1", 0, 1)) + b"R"
        dtype += _python2((3, "|", None, None, None, -1, -1, 0)) + b"b"
        empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        shape, content = _python2(value.shape), _python2(value.tobytes())
        return empty + b"(K\x01" + shape + dtype + b"\x89" + content + b"tb"
    if isinstance(value, dict):
        return b"}(" + b"".join(_python2(part) for pair in value.items() for part in pair) + b"u"
    if isinstance(value, list | tuple):
        return b"(" + b"".join(map(_python2, value)) + (b"l" if isinstance(value, list) else b"t")
    if isinstance(value, str | bytes):
        raw = value.encode() if isinstance(value, str) else value
        return b"T" + struct.pack("<I", len(raw)) + raw
    return b"N" if value is None else b"J" + struct.pack("<i", value)
