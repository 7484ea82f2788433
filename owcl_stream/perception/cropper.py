"""The first stage of the pipeline, which needs no model: cropping a frame for its state's mode."""

from dataclasses import dataclass, field

import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box, as_array, as_box, containment
from owcl_stream.domain.examples import Mode
from owcl_stream.domain.tokens import Token
from owcl_stream.perception import crops
from owcl_stream.perception.crops import WHOLE_FRAME, Region
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.motion_gate import MotionGate


def crop_object(image: Image, box: Box, size: int, token: Token | None = None) -> Detection:
    return Detection(box, crops.padded(crops.cut(image, box, crops.MARGIN), size), token=token)


def crop_region(image: Image, region: Box, size: int, mode: Mode) -> Detection:
    if mode != "centre":
        return Detection(region, crops.padded(crops.cut(image, region), size))
    width, height = region[2] - region[0], region[3] - region[1]
    side = min(width, height)
    left, top = region[0] + (width - side) // 2, region[1] + (height - side) // 2
    return Detection(
        (left, top, left + side, top + side), crops.crop(crops.cut(image, region), size)
    )


@dataclass
class Cropper:
    """Crops a whole frame at once. A frame of objects is left to its source's `ObjectStream`."""

    size: int
    mode: Mode = "centre"
    region: Region = WHOLE_FRAME
    zones: dict[str, Region] = field(default_factory=dict)
    gate: MotionGate = field(default_factory=MotionGate)

    def crop(self, detections: Detections, image: Image, may_reuse: bool = False) -> Detections:
        detections.picture, (detections.height, detections.width) = image, image.shape[:2]
        detections.region = crops.region_box(image, self.region)
        detections.zones = {
            name: crops.region_box(image, zone) for name, zone in self.zones.items()
        }
        if detections.boxes:  # those that are in view, cut to the frame
            boxes = as_array(detections.boxes).clip(0, image.shape[1::-1] * 2)
            is_inside = containment(boxes, as_array(detections.region))[:, 0] > 0
            is_inside &= (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 1
            detections.omitted = int(np.sum(~is_inside))
            detections.boxes = [as_box(box) for box in boxes[is_inside]]
        detections.has_objects = self.mode == "objects" or detections.boxes is not None
        if detections.has_objects:
            self.gate = MotionGate()
        else:
            whole = crop_region(image, detections.region, self.size, self.mode)
            whole.file, detections.objects = detections.file, [whole]
            if may_reuse:
                square = crops.crop(whole.crop, self.size)
                detections.is_reused = self.gate.is_still(square, detections.captured_monotonic)
        return detections
