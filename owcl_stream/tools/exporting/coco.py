"""COCO's JSON format, in the layout that CVAT exports and imports."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from owcl_stream.tools.exporting.boxed_samples import LabelledImage
from owcl_stream.tools.exporting.files import write_file


def write(root: Path, names: Sequence[str], images: Iterable[LabelledImage]) -> None:
    """Every id counts from 1, as many trainers keep category 0 for the background."""
    entries: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for image_id, image in enumerate(images, start=1):
        write_file(root / "images" / "train" / image.name, image.jpeg)
        entries.append(
            {"id": image_id, "file_name": image.name, "width": image.width, "height": image.height}
        )
        for index, (x0, y0, x1, y1) in image.objects:
            width, height = round(x1 - x0, 1), round(y1 - y0, 1)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": index + 1,
                    "bbox": [x0, y0, width, height],
                    "area": round(width * height, 2),
                    "iscrowd": 0,
                    "segmentation": [],
                }
            )
    document = {
        "info": {"description": "Exported by owcl"},
        "licenses": [],
        "categories": [
            {"id": id, "name": name, "supercategory": ""} for id, name in enumerate(names, start=1)
        ],
        "images": entries,
        "annotations": annotations,
    }
    # In ASCII, because pycocotools reads the file in the locale's encoding.
    write_file(root / "annotations" / "instances_train.json", json.dumps(document).encode())
