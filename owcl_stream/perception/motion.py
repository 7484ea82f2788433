"""Sparse optical flow: it carries boxes between the finder's runs, and says when one is needed."""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from owcl_stream.domain.arrays import Flags, Floats, Image
from owcl_stream.domain.boxes import centre
from owcl_stream.perception.crops import resized

_FLOW_SIDE = 320  # the frame is scaled to this, and to half of it for detecting changes
_MAX_POINTS, _MIN_POINTS, _MIN_POINTS_IN_BOX = 300, 8, 3
_MAX_REFERENCE_AGE, _MIN_KEPT_POINTS = 15, 0.95  # in frames; a fraction of the last frame's
_MIN_OWN_MOTION = 0.3  # pixels at that scale; less is noise, which would add up
_CHANGED_LEVELS, _CHANGED_CELLS = 16, 3  # so many cells that differ so much are a change
# The fraction of the frame that may have come into view since a search, and that with detail in it.
_MAX_UNSEEN, _MAX_UNSEEN_DETAIL = 0.25, 0.003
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
    """Measures from a reference frame that it keeps for some frames.

    From frame to frame, slow motion is lost: a video encoder repeats blocks that barely move.
    """

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._cells = self._searched = self._reference = np.zeros((0, 0), np.uint8)
        self._since_search: Floats = np.eye(3)  # the camera's motion, in cells
        self._since_reference: Floats = np.eye(3)
        self._corners = self._points = np.zeros((0, 2), np.float32)  # there, and in the last frame
        self._age = 0

    def update(self, image: Image) -> Motion:
        scale = _FLOW_SIDE / max(image.shape[:2])
        rows, columns = (max(round(side * scale / 2), 8) for side in image.shape[:2])
        small = resized(image, 2 * columns, 2 * rows)
        grey = np.asarray(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), np.uint8)
        shape, cells = self._shape, self._cells
        self._shape, self._cells = image.shape, resized(small, columns, rows)
        if shape != image.shape:
            self._set_reference(grey)
            return Motion(is_cut=True)
        before, after, camera = self._step(grey)
        own = after - before @ camera[:2, :2].T - camera[:2, 2]
        in_cells, in_pixels = camera.copy(), camera.copy()
        in_cells[:2, 2] /= 2
        in_pixels[:2, 2] /= scale
        self._since_search = in_cells @ self._since_search
        is_changed, is_unseen = _changes(cells, self._cells, in_cells)
        is_cut = bool(np.mean(is_changed | is_unseen) > _CUT)
        return Motion(in_pixels, before / scale, own / scale, _MIN_OWN_MOTION / scale, is_cut)

    def _step(self, grey: Image) -> tuple[Floats, Floats, Floats]:
        """The points in the last frame and in this one, and the camera's motion between those."""
        after, is_good = _flow(self._reference, grey, self._corners, self._points)
        total = _camera(self._corners[is_good], after[is_good])
        camera = np.eye(3) if total is None else total @ np.linalg.inv(self._since_reference)
        step = self._points[is_good], after[is_good], camera
        self._age, self._points = self._age + 1, after
        if total is None or self._age >= _MAX_REFERENCE_AGE or is_good.mean() < _MIN_KEPT_POINTS:
            self._set_reference(grey)
        else:
            self._since_reference, self._corners = total, self._corners[is_good]
            self._points = after[is_good]
        return step

    def _set_reference(self, grey: Image) -> None:
        corners = cv2.goodFeaturesToTrack(grey, _MAX_POINTS, 0.01, 5)
        self._corners = np.array([] if corners is None else corners, np.float32).reshape(-1, 2)
        self._reference, self._points, self._since_reference, self._age = (
            grey,
            self._corners,
            np.eye(3),
            0,
        )

    def mark_searched(self) -> None:
        self._searched, self._since_search = self._cells, np.eye(3)

    def has_changed(self) -> bool:
        """Whether the frame shows something that the last searched one did not."""
        is_changed, is_unseen = _changes(self._searched, self._cells, self._since_search)
        return bool(
            np.sum(is_changed & ~is_unseen) >= _CHANGED_CELLS
            or np.mean(is_changed & is_unseen) > _MAX_UNSEEN_DETAIL
            or np.mean(is_unseen) > _MAX_UNSEEN
        )


def _flow(reference: Image, grey: Image, corners: Floats, guesses: Floats) -> tuple[Any, Flags]:
    """Where the reference's corners (N, 2) are in this frame, and which of them were found."""
    if not len(corners):
        return guesses, np.zeros(0, bool)
    moved, found, error = cv2.calcOpticalFlowPyrLK(
        reference,
        grey,
        corners,
        guesses.copy(),
        winSize=(11, 11),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return moved, (found.ravel() == 1) & (error.ravel() < _CHANGED_LEVELS)


def _camera(before: Floats, after: Floats) -> Floats | None:
    """(3, 3) the transform that most points follow."""
    if len(before) >= _MIN_POINTS:
        matrix, inliers = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=0.5)
        if matrix is not None and inliers.sum() >= _MIN_POINTS and np.hypot(*matrix[:, 0]) > 0.5:
            return np.vstack([matrix, [0, 0, 1]])
    return None


def _changes(old: Image, new: Image, camera: Floats) -> tuple[Flags, Flags]:
    """Which cells differ after alignment, and which lie beyond `old`, whose edge is repeated."""
    size = new.shape[1], new.shape[0]
    aligned = cv2.warpAffine(old, camera[:2], size, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpAffine(np.ones(old.shape[:2], np.uint8), camera[:2], size)
    red, green, blue = cv2.split(cv2.max(_excess(new, aligned), _excess(aligned, new)))
    is_changed = cv2.max(cv2.max(red, green), blue) > _CHANGED_LEVELS
    return is_changed, np.equal(covered, 0)


def _excess(these: Any, those: Any) -> Any:
    """How far each cell lies outside the range of its neighbours in the other picture.

    The range allows for a small misalignment, and is widened because warping softens fine detail.
    """
    high, low = cv2.dilate(those, _NEIGHBOURS), cv2.erode(those, _NEIGHBOURS)
    outside = cv2.max(cv2.subtract(these, high), cv2.subtract(low, these))
    return cv2.subtract(outside, cv2.subtract(high, low))
