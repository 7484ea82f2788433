"""The first stages of the pipeline, which need no encoder: find the objects and crop them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.perception.crops import (
    WHOLE_FRAME,
    Region,
    centre_square,
    crop,
    cut,
    picture_id,
    region_box,
)
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.motion_gate import MotionGate


def find_whole_frame(image: Image, region: Region) -> list[Region]:
    """The finder that treats the whole region as one object."""
    return [region]


@dataclass
class Cropper:
    """Finds and crops objects. `finder` returns their boxes, the main object first."""

    size: int
    region: Region = WHOLE_FRAME
    finder: Callable[[Image, Region], list[Region]] = find_whole_frame
    gate: MotionGate = field(default_factory=MotionGate)

    def crop(
        self, detections: Detections, image: Image, may_reuse: bool = False, with_ids: bool = False
    ) -> Detections:
        for box in self.finder(image, self.region):
            inside = cut(image, region_box(image, box))
            pixels, id = (
                crop(inside, self.size),
                picture_id(centre_square(inside)) if with_ids else None,
            )
            detections.objects.append(Detection(box, pixels, detections.file, id))
        if may_reuse and detections.objects:
            crops = np.vstack([detection.crop for detection in detections.objects])
            detections.is_reused = self.gate.is_still(crops, detections.captured_monotonic)
        return detections
