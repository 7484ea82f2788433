"""Cropping what a picture teaches: its main object or a user's boxes, and its background."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.boxes import Box, area, as_array, as_box
from owcl_stream.domain.examples import Mode
from owcl_stream.domain.tokens import Token
from owcl_stream.perception import crops
from owcl_stream.perception.cropper import crop_object, crop_region
from owcl_stream.perception.crops import WHOLE_FRAME, Region
from owcl_stream.perception.detections import Detection
from owcl_stream.perception.finder import Finder

MAX_BACKGROUNDS = 24  # boxes from one picture
_MAX_BACKGROUND_FRAMES = 12
_SAME_OBJECT_GAIN = 10  # in objectness, for each unit of cosine to the token of the frame before
_MAX_PAINTED = 0.25  # of the picture; a larger object leaves the background little to be learnt
_PAINT_MARGIN, _OBJECT_LEVELS = 0.08, 25


def background_frames(pictures: int, classes: int = 1) -> set[int]:
    """The pictures of a lesson whose other boxes are embedded too: a few, spread evenly."""
    count = min(2 * classes, _MAX_BACKGROUND_FRAMES)
    return {int((index + 0.5) * pictures / count) for index in range(count)}


@dataclass(frozen=True)
class PhotoCropper:
    size: int
    mode: Mode
    finder: Finder | None = None  # for the mode `objects`
    region: Region = WHOLE_FRAME

    def crop(self, image: Image) -> Detection:
        """The main object."""
        return self.crop_all(image, ())[0][0]

    def crop_all(
        self,
        image: Image,
        boxes: Sequence[Box],
        with_background: bool = False,
        following: Token | None = None,
    ) -> tuple[list[Detection], list[Detection]]:
        """These boxes, or else the main object; and the other boxes, unless it is a close-up.

        `following` is the main object's token in an earlier frame.
        """
        region = crops.region_box(image, self.region)
        found = self.finder.submit(image, region).result() if self.finder else None
        objects = [self._crop(image, box, found.token_for(box) if found else None) for box in boxes]
        if not boxes:
            bonus: Floats | float = 0.0
            if found and following:
                bonus = _SAME_OBJECT_GAIN * found.features @ following.features
            if found and (main := found.most_prominent(bonus)) is not None:
                objects = [self._crop(image, as_box(found.boxes[main]), found.token(main))]
            else:
                whole = crop_region(image, region, self.size, self.mode)
                return [_identified(whole, image)], []
        if not (found and with_background) or all(o.token and o.token.is_close_up for o in objects):
            return objects, []
        others = found.others([detection.box for detection in objects])[:MAX_BACKGROUNDS]
        return objects, [
            self._crop(image, as_box(found.boxes[at]), found.token(at)) for at in others
        ]

    def _crop(self, image: Image, box: Box, token: Token | None) -> Detection:
        return _identified(crop_object(image, box, self.size, token), image)


def _identified(detection: Detection, image: Image) -> Detection:
    return replace(detection, picture_id=crops.picture_id(crops.cut(image, detection.box)))


def painted_out(square: Image, finder: Finder) -> Image | None:
    """A whole frame's padded crop without its main object. None unless it has a small one."""
    is_picture = (
        np.abs(square.astype(int) - crops.PADDING).max(axis=2) > 8
    )  # JPEG blurs the padding
    rows, columns = (np.flatnonzero(is_picture.mean(axis=axis) > 0.1) for axis in (1, 0))
    if not (len(rows) and len(columns)):
        return None
    region = as_box(as_array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])[0])
    found = finder.submit(square, region).result()
    if found.main is None:
        return None
    if area(box := found.boxes[found.main]) > _MAX_PAINTED * area(as_array(region)):
        return None
    mask = np.zeros(square.shape[:2], np.uint8)
    crops.cut(mask, as_box(box + np.array([-2, -2, 2, 2])), _PAINT_MARGIN)[:] = 1
    # A large smear would itself look like an object, so only what differs from it is painted.
    differs = cv2.absdiff(square, cv2.inpaint(square, mask, 3, cv2.INPAINT_TELEA)).max(axis=2)
    mask[cv2.dilate(differs, np.ones((5, 5), np.uint8)) <= _OBJECT_LEVELS] = 0
    return np.asarray(cv2.inpaint(square, mask, 3, cv2.INPAINT_TELEA), np.uint8)
