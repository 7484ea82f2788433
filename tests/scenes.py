"""The boxes of `scenes` as data sets of crops: `python -m tests.scenes DATA/scenes OUT`.

Each class's earlier crops are its training images, and the later ones its test images.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import PIL.Image
import PIL.ImageOps

SETS = ("tools", "lmo")  # the frames of a clip in `ycbv_clips` are near duplicates
_MIN_VISIBLE, _MARGIN, _TRAINING = 0.6, 0.05, 0.6


def write_crops(scene, out):
    classes = defaultdict(list)
    for frame in json.loads((scene / "boxes.json").read_bytes())["frames"]:
        with PIL.Image.open(scene / frame["file"]) as image:
            for thing in frame["objects"]:
                if thing.get("visible", 1) >= _MIN_VISIBLE:
                    classes[thing["label"].replace("_", " ")].append(_square(image, *thing["box"]))
    for label, crops in classes.items():
        for number, crop in enumerate(crops):
            folder = out / ("train" if number < _TRAINING * len(crops) else "test") / label
            folder.mkdir(parents=True, exist_ok=True)
            crop.save(folder / f"{number:03}.png")
    return out


def _square(image, left, top, right, bottom):
    x, y = _MARGIN * (right - left), _MARGIN * (bottom - top)
    box = (
        max(left - x, 0),
        max(top - y, 0),
        min(right + x, image.width),
        min(bottom + y, image.height),
    )
    crop = image.crop(box)
    return PIL.ImageOps.pad(crop, (max(crop.size),) * 2, color=(128, 128, 128))


if __name__ == "__main__":
    for name in SETS:
        write_crops(Path(sys.argv[1], name), Path(sys.argv[2], name))
