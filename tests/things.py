"""Things that the tiny ViT can tell apart, and files of them."""

import zlib
from fractions import Fraction

import av
import numpy as np
import PIL.Image

COLOURS = {
    "red": (225, 30, 30),
    "green": (30, 225, 30),
    "blue": (30, 30, 225),
    "yellow": (225, 225, 30),
    "cyan": (30, 225, 225),
    "pink": (225, 30, 225),
}


def view(name, seed=0):
    """A 64 × 64 patchwork about one colour."""
    random = np.random.default_rng([zlib.crc32(name.encode()), seed])
    patches = COLOURS[name] + random.normal(0, 10, 3) + random.normal(0, 20, (4, 4, 3))
    return patches.clip(0, 255).astype(np.uint8).repeat(16, 0).repeat(16, 1)


def views(name, count=6, first=0):
    return [view(name, seed) for seed in range(first, first + count)]


def box_at(x, y):
    return x, y, x + 64, y + 64


def scene(things, pan=0, seed=0):
    """A grey, speckled 400 × 300 table. `things` gives each colour's top left corner on it.

    The camera has moved `pan` pixels to the right.
    """
    speckles = np.random.default_rng(0).integers(116, 140, (30, 80, 1), np.uint8)
    table = speckles.repeat(10, 0).repeat(10, 1).repeat(3, 2)
    for name, (x, y) in things.items():
        table[y : y + 64, x : x + 64] = view(name, seed)
    return np.ascontiguousarray(table[:, pan : pan + 400])


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(image).save(path, **options)
    return path


def save_folder(folder, images):
    for number, image in enumerate(images):
        save(folder / f"{number}.png", image)
    return folder


def save_video(path, images, rotation=0, pixel_aspect=1):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", 10)
        stream.height, stream.width = images[0].shape[:2]
        stream.bit_rate = 2_000_000
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        if rotation:
            stream.set_display_rotation(rotation)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    return path


def save_core50(root, frames=12):
    """Three sessions of six objects in three categories."""
    for session in (1, 2, 3):
        for number, name in enumerate(COLOURS, 1):
            for frame, image in enumerate(views(name, frames, first=100 * session)):
                file = f"C_{session:02}_{number:02}_{frame:03}.png"
                save(root / f"s{session}" / f"o{number}" / file, image)
    (root / "labels.txt").write_text("cup1\ncup2\ncan1\ncan2\npen1\npen2\n")
    return root
