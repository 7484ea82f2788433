"""The sets of `scenes` as data sets: `python -m tests.scenes [--coco] DATA/scenes OUT`.

As crops, each class's earlier crops are its training images, and the later ones its test images.
As COCO, the first half of the frames is the train split, and the second half the test split.
"""

import argparse
import json
import shutil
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


def write_coco(scene, out):
    frames = json.loads((scene / "boxes.json").read_bytes())["frames"]
    names = sorted({thing["label"] for frame in frames for thing in frame["objects"]})
    categories = [{"id": id, "name": name.replace("_", " ")} for id, name in enumerate(names)]
    half = len(frames) // 2
    for split, part in {"train": frames[:half], "test": frames[half:]}.items():
        (out / split).mkdir(parents=True, exist_ok=True)
        images, annotations = [], []
        for id, frame in enumerate(part):
            name = frame["file"].removeprefix("images/").replace("/", "_")
            with PIL.Image.open(
                shutil.copyfile(scene / frame["file"], out / split / name)
            ) as image:
                size = {"width": image.width, "height": image.height}
            images.append({"id": id, "file_name": name, **size})
            for thing in frame["objects"]:
                x0, y0, x1, y1 = thing["box"]
                ids = {"id": len(annotations), "image_id": id}
                ids["category_id"] = names.index(thing["label"])
                annotations.append({**ids, "bbox": [x0, y0, x1 - x0, y1 - y0]})
        document = {"images": images, "annotations": annotations, "categories": categories}
        (out / split / "_annotations.coco.json").write_text(json.dumps(document))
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coco", action="store_true", help="write whole frames with their boxes")
    parser.add_argument("scenes", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    for name in SETS:
        write = write_coco if arguments.coco else write_crops
        write(arguments.scenes / name, arguments.out / name)
