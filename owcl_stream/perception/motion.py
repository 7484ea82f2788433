"""Sparse optical flow: it carries boxes between the finder's runs, and says when one is needed."""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.boxes import centre
from owcl_stream.perception.crops import resized

_FLOW_SIDE = 320  # the frame is scaled to this, and to half of it for detecting changes
_MAX_POINTS, _MIN_POINTS, _MIN_POINTS_IN_BOX = 300, 8, 3
_MIN_OWN_MOTION = 0.3  # pixels at that scale; less is noise, which would add up
_CHANGED_LEVELS, _CHANGED_CELLS = 16, 3  # so many cells that differ so much are a change
_MAX_UNSEEN = 0.06  # the fraction of the frame that may have come into view since a search
_CUT = 0.35  # if this fraction of the frame has changed, it shows another scene
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Motion:
    """From one frame to the next, in pixels."""

    camera: Floats = field(default_factory=lambda: np.eye(3))  # a similarity transform
    points: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    own: Floats = field(default_factory=lambda: np.zeros((0, 2)))  # less the camera's motion
    noise: float = 0.0
    is_cut: bool = False

    def with_camera(self, boxes: Floats) -> Floats:
        """Where these boxes (N, 4) are now, if their objects stand still."""
        middle = centre(boxes) @ self.camera[:2, :2].T + self.camera[:2, 2]
        half = (boxes[:, 2:] - boxes[:, :2]) / 2 * np.hypot(*self.camera[:2, 0])
        return np.hstack([middle - half, middle + half])

    def with_objects(self, boxes: Floats) -> Floats:
        """Where these boxes (N, 4) are now, each with the median motion of its points."""
        moved, is_moving = self.with_camera(boxes), np.hypot(*self.own.T) > self.noise
        above, below = self.points >= boxes[:, None, :2], self.points <= boxes[:, None, 2:]
        inside = (above & below).sum(axis=2) == 2
        moving = (inside & is_moving).sum(axis=1)
        for at in np.flatnonzero(
            (moving >= _MIN_POINTS_IN_BOX) & (2 * moving > inside.sum(axis=1))
        ):
            moved[at] += np.tile(np.median(self.own[inside[at] & is_moving], axis=0), 2)
        return moved


class MotionEstimator:
    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._grey: Image = np.zeros((0, 0), np.uint8)
        self._cells = self._searched = self._grey
        self._since_search: Floats = np.eye(3)  # the camera's motion, in cells

    def update(self, image: Image) -> Motion:
        scale = _FLOW_SIDE / max(image.shape[:2])
        rows, columns = (max(round(side * scale / 2), 8) for side in image.shape[:2])
        small = resized(image, 2 * columns, 2 * rows)
        shape, grey, cells = self._shape, self._grey, self._cells
        self._shape, self._cells = image.shape, resized(small, columns, rows)
        self._grey = np.asarray(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), np.uint8)
        if shape != image.shape:
            return Motion(is_cut=True)
        before, after = _flow(grey, self._grey)
        camera = _camera(before, after)
        own = after - before @ camera[:2, :2].T - camera[:2, 2]
        in_cells, in_pixels = camera.copy(), camera.copy()
        in_cells[:2, 2] /= 2
        in_pixels[:2, 2] /= scale
        self._since_search = in_cells @ self._since_search
        changed, unseen = _changes(cells, self._cells, in_cells)
        is_cut = changed + unseen > _CUT * rows * columns
        return Motion(in_pixels, before / scale, own / scale, _MIN_OWN_MOTION / scale, is_cut)

    def mark_searched(self) -> None:
        self._searched, self._since_search = self._cells, np.eye(3)

    def has_changed(self) -> bool:
        """Whether the frame shows something that the last searched one did not."""
        changed, unseen = _changes(self._searched, self._cells, self._since_search)
        return changed >= _CHANGED_CELLS or unseen > _MAX_UNSEEN * self._cells[..., 0].size


def _flow(before: Image, after: Image) -> tuple[Floats, Floats]:
    """Corners (N, 2) in the first frame, and where they are in the second."""
    corners = cv2.goodFeaturesToTrack(before, _MAX_POINTS, 0.01, 5)
    if corners is None:
        return np.zeros((0, 2)), np.zeros((0, 2))
    moved, found, error = cv2.calcOpticalFlowPyrLK(
        before, after, corners, corners.copy(), winSize=(11, 11)
    )
    is_good = (found.ravel() == 1) & (error.ravel() < _CHANGED_LEVELS)
    before_points, after_points = np.array([corners, moved], np.float64).reshape(2, -1, 2)
    return before_points[is_good], after_points[is_good]


def _camera(before: Floats, after: Floats) -> Floats:
    """(3, 3) the transform that most points follow."""
    if len(before) >= _MIN_POINTS:
        matrix, inliers = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=0.7)
        if matrix is not None and inliers.sum() >= _MIN_POINTS:
            return np.vstack([matrix, [0, 0, 1]])
    return np.eye(3)


def _changes(old: Image, new: Image, camera: Floats) -> tuple[int, int]:
    """The number of cells that differ after alignment, and of those that `old` does not cover."""
    size = new.shape[1], new.shape[0]
    aligned = cv2.warpAffine(old, camera[:2], size, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpAffine(np.ones(old.shape[:2], np.uint8), camera[:2], size)
    red, green, blue = cv2.split(cv2.max(_excess(new, aligned), _excess(aligned, new)))
    is_changed = cv2.max(cv2.max(red, green), blue) > _CHANGED_LEVELS
    return int(np.sum(is_changed & (covered > 0))), int(np.sum(covered == 0))


def _excess(these: Any, those: Any) -> Any:
    """How far each cell lies outside the range of its neighbours in the other picture.

    The range allows for a small misalignment, and is widened because warping softens fine detail.
    """
    high, low = cv2.dilate(those, _NEIGHBOURS), cv2.erode(those, _NEIGHBOURS)
    outside = cv2.max(cv2.subtract(these, high), cv2.subtract(low, these))
    return cv2.subtract(outside, cv2.subtract(high, low))
