"""The finder's boxes for one frame: which are whole objects, and which is the main one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from owcl_stream.domain.arrays import Flags, Floats, Image, Ints
from owcl_stream.domain.boxes import Box, area, as_array, as_box, centre, containment, iou
from owcl_stream.domain.tokens import Token
from owcl_stream.head.context import Context
from owcl_stream.perception import colours

MAX_OBJECTS = 40  # in one frame
NESTED = 0.85  # a box with this fraction inside another is a part of it
_DUPLICATE = 0.5  # IoU
# Objectness falls in a crowd, so it is taken relative to the best box, if that is in this range.
_BEST_RANGE = (-2.4, -1.0)
_MIN_SALIENCE, _MIN_LOOK_ALIKE_SALIENCE, _MIN_MAIN_SALIENCE = -1.7, -2.3, -3.0
_CLEARLY_BETTER = 0.8  # a box that holds two this much more salient ones is a group, and not main
_MAX_PARTS = 3  # if the main object holds more boxes, they are objects on it, as on a tray
_MAX_AREA, _MAX_MAIN_AREA, _CLOSE_UP_AREA = 0.5, 0.8, 0.1  # fractions of the region
_AT_EDGE = 0.03  # of the region
_MIN_SIDE = 4  # pixels
# A box gains this much salience for each unit of its token's cosine to a taught one, above 0.8.
_TAUGHT_GAIN, _TAUGHT_COSINE, _MIN_TAUGHT_SALIENCE = 20, 0.8, -2.5
_NEAR_BEST_FIT = 0.15  # IoU


def prominence(boxes: Floats, region: Box) -> Floats:
    """(N,) to add to a logit of objectness: a picture is of what is large and central."""
    frame = as_array(region)
    offset = (centre(boxes) - centre(frame)) / (frame[:, 2:] - frame[:, :2])
    return np.log(np.maximum(area(boxes) / area(frame), 1e-9)) / 2 - np.sum(offset**2, axis=1) / 0.1


def to_edges(boxes: Floats, region: Box) -> Floats:
    """(..., 4) the distances to the region's edges, as fractions of its size."""
    return (boxes - region) * (1, 1, -1, -1) / np.tile(np.subtract(region[2:], region[:2]), 2)


@dataclass(frozen=True, eq=False)
class Proposals:
    image: Image
    region: Box
    boxes: Floats  # (N, 4)
    objectness: Floats  # (N,) logits
    features: Floats  # (N, W)

    @cached_property
    def salience(self) -> Floats:
        best = self.objectness[self._fractions < _MAX_AREA].max(initial=-np.inf)
        is_large_enough = (self.boxes[:, 2:] - self.boxes[:, :2]).min(axis=1) >= _MIN_SIDE
        return np.where(is_large_enough, self.objectness - np.clip(best, *_BEST_RANGE), -99)

    @cached_property
    def main(self) -> int | None:
        """The object that the picture is of. None for a texture or an empty scene."""
        return self.most_prominent(0.0)

    def most_prominent(self, bonus: Floats | float) -> int | None:
        """A large object may have a low objectness, and less than its label or its lid."""
        if not len(self._distinct(self.salience, _MIN_SALIENCE, _MAX_MAIN_AREA)):
            return None
        order = self._distinct(self.salience, _MIN_MAIN_SALIENCE, _MAX_MAIN_AREA)
        holds = containment(self.boxes[self._separate], self.boxes[order]) > NESTED
        is_better = self.salience[self._separate, None] > self.salience[order] + _CLEARLY_BETTER
        is_group = (holds & is_better).sum(axis=0) > 1
        is_small_and_weak = (self._fractions < _CLOSE_UP_AREA) & (self.salience <= _MIN_SALIENCE)
        is_surface = (to_edges(self.boxes, self.region) < _AT_EDGE).sum(axis=1) >= 3  # a table
        scores = (self.objectness + prominence(self.boxes, self.region) + bonus)[order]
        scores[is_group | (is_small_and_weak | is_surface)[order]] = -np.inf
        return int(order[scores.argmax()])

    @cached_property
    def whole(self) -> list[int]:
        """The boxes that are neither a stain, a part nor a group: the main one, then the best."""
        if self.main is None:
            return []
        others = [index for index in self._separate if index != self.main]
        if np.sum(containment(self.boxes[others], self.boxes[[self.main]]) > NESTED) > _MAX_PARTS:
            return [self.main, *others]
        return self._unnested(np.array([self.main, *others]))

    @cached_property
    def _separate(self) -> list[int]:
        return self._unnested(self._distinct(self.salience, _MIN_SALIENCE, _MAX_AREA))

    def _unnested(self, order: Ints) -> list[int]:
        inside = containment(boxes := self.boxes[order], boxes) > NESTED
        return order[_greedy(inside | inside.T | (iou(boxes, boxes) >= _DUPLICATE))].tolist()

    def candidates(self, context: Context | None) -> list[int]:
        """The boxes to embed: whole objects, and any that look like a taught one."""
        if not (
            context and len(self.boxes) and context.tokens.shape[1:] == self.features.shape[1:]
        ):
            return self.whole[:MAX_OBJECTS]
        ranks = self.salience + _TAUGHT_GAIN * (context.resemblance(self.features) - _TAUGHT_COSINE)
        like_taught = self._distinct(ranks, _MIN_TAUGHT_SALIENCE, _MAX_AREA).tolist()
        half = MAX_OBJECTS // 2  # the best of each kind have a place
        parts = self.whole[:1], like_taught[:half], self.whole[1:], like_taught[half:]
        order = np.array([index for part in parts for index in part], int)
        is_duplicate = iou(boxes := self.boxes[order], boxes) >= _DUPLICATE
        return order[_greedy(is_duplicate)][:MAX_OBJECTS].tolist()

    def is_whole(self, index: int) -> bool:
        """For a candidate. One that looks like a taught object may be a little less salient."""
        box, whole = self.boxes[[index]], self.boxes[self.whole]
        is_nested = (np.maximum(containment(box, whole), containment(whole, box).T) > NESTED).any()
        is_apart = self.salience[index] > _MIN_LOOK_ALIKE_SALIENCE and not is_nested
        return bool(is_apart or (iou(box, whole) >= _DUPLICATE).any())

    def others(self, boxes: list[Box]) -> list[int]:
        """The salient boxes that are none of these, the best first."""
        found = self._distinct(self.salience, _MIN_TAUGHT_SALIENCE, _MAX_AREA)
        return found[iou(self.boxes[found], as_array(boxes)).max(axis=1) < 0.4].tolist()

    def token_for(self, box: Box) -> Token | None:
        """The token of the proposal that stands for a user's box, if there is one."""
        fits = iou(as_array(box), self.boxes)[0]
        near = np.flatnonzero(fits >= max(_DUPLICATE, fits.max(initial=0) - _NEAR_BEST_FIT))
        return self.token(int(near[self.objectness[near].argmax()]), box) if len(near) else None

    def token(self, index: int, box: Box | None = None) -> Token:
        is_close_up = index == self.main and self._fractions[index] >= _CLOSE_UP_AREA
        histogram = colours.histogram(self.image, box or as_box(self.boxes[index]))
        features, salience = self.features[index].copy(), float(self.salience[index])
        return Token(features, salience, bool(is_close_up), histogram)

    @cached_property
    def _fractions(self) -> Floats:
        return area(self.boxes) / area(as_array(self.region))

    def _distinct(self, ranks: Floats, minimum: float, max_fraction: float) -> Ints:
        """Non-maximum suppression: the boxes that rank high enough, the best first."""
        order = np.flatnonzero((ranks > minimum) & (self._fractions < max_fraction))
        order = order[np.argsort(-ranks[order], kind="stable")]
        return order[_greedy(iou(boxes := self.boxes[order], boxes) >= _DUPLICATE)]


def _greedy(conflicts: Flags) -> list[int]:
    """The rows of (N, N) that conflict with no earlier row that is kept."""
    kept: list[int] = []
    for index, row in enumerate(conflicts):
        if not row[kept].any():
            kept.append(index)
    return kept
