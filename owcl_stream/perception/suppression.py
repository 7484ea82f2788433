"""Choosing which of the classified boxes to report, and their order."""

import cv2
import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box, as_array, containment, iou
from owcl_stream.perception.crops import cut, resized
from owcl_stream.perception.detections import Detection
from owcl_stream.perception.followed_box import FollowedBox
from owcl_stream.perception.proposals import NESTED, prominence

_NESTED_NAMESAKE = 0.6  # with so much inside a better box of the same name, it is the same object
_DUPLICATE = 0.6  # IoU
_MAIN_HYSTERESIS = 0.5  # in logits of objectness
_MAX_PLAIN_DETAIL = 3.5  # in levels of 255: a bare bench has under 3, and a brick wall over 8


def is_plain(image: Image, region: Box) -> bool:
    """Whether the region is a bare surface, and not a texture or a close-up."""
    grey = cv2.cvtColor(resized(cut(image, region), 96, 96), cv2.COLOR_RGB2GRAY).astype(np.float32)
    return bool(np.abs(grey - cv2.blur(grey, (5, 5))).mean() < _MAX_PLAIN_DETAIL)


def reported(views: dict[FollowedBox, Detection]) -> list[FollowedBox]:
    """Named boxes and whole objects, without the parts and the duplicates of better ones."""

    def rank(box: FollowedBox) -> tuple[bool, bool, bool, float]:
        view, is_close_up = views[box], _is_close_up(box)
        if view.verdict.label:
            return box.is_drawn, is_close_up, True, view.verdict.score
        return box.is_drawn, is_close_up, False, box.salience + box.is_shown

    wanted = (box for box, view in views.items() if box.is_whole or view.verdict.label)
    order = sorted((box for box in wanted if not box.is_region), key=rank, reverse=True)
    boxes, labels = as_array([box.box for box in order]), [views[b].verdict.label for b in order]
    nested, overlap = containment(boxes, boxes), iou(boxes, boxes)
    nested = np.maximum(nested, nested.T)
    kept: list[int] = []

    def limit(label: str | None, better: int) -> float:
        if label:
            return _NESTED_NAMESAKE if labels[better] == label else np.inf
        return np.inf if _is_close_up(order[better]) and not labels[better] else NESTED

    for at, label in enumerate(labels):
        limits = [limit(label, better) for better in kept]
        is_repeat = (nested[at, kept] > limits) | (overlap[at, kept] > _DUPLICATE)
        if order[at].is_drawn or not is_repeat.any():
            kept.append(at)
    regions = [
        box
        for box, view in views.items()
        if box.is_region and (view.verdict.label or (box.is_whole and not kept))
    ]
    return regions + [order[at] for at in kept]


def main_first(
    boxes: list[FollowedBox], region: Box, last: FollowedBox | None
) -> list[FollowedBox]:
    """The boxes by falling prominence. The last frame's main object is preferred."""
    scores = prominence(as_array([box.box for box in boxes]), region)
    scores += [box.salience + _MAIN_HYSTERESIS * (box is last) for box in boxes]
    is_close_up = list(map(_is_close_up, boxes))
    return [boxes[at] for at in np.lexsort((-scores, np.logical_not(is_close_up)))]


def _is_close_up(box: FollowedBox) -> bool:
    return bool(box.view and box.view.token and box.view.token.is_close_up)
