"""Choosing a few varied views of an object, to show to the operator and to learn from."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from owcl_stream.domain.arrays import Floats, unit
from owcl_stream.head.diversity import most_unlike
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.protocol.requests import View
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.sources import images


class ViewSelector:
    """Keeps up to `max_views` of the views offered: those least similar to one another."""

    def __init__(self, bundle: Bundle, max_views: int = 64) -> None:
        self._bundle, self._max_views = bundle, max_views
        self._kept: list[Callable[[], View]] = []  # a JPEG is encoded on demand, and only once
        self._units = np.zeros((0, bundle.manifest.embedding_size), np.float32)
        self._cosines = np.zeros((0, 0))  # between each view and the earlier ones

    @property
    def count(self) -> int:
        return len(self._kept)

    def similarity(self, embeddings: Floats) -> Floats:
        """(..., D) → (...), to the nearest of the kept views."""
        return self._bundle.similarity(self._units, embeddings).max(axis=0)

    def offer(self, *detections: Detection) -> None:
        for detection in detections:
            cosines = self._units @ (new := unit(detection.embedding))
            if (self._bundle.as_similarity(cosines) >= self._bundle.limits.view).any():
                continue
            self._kept.append(cache(partial(as_view, detection)))
            self._units = np.vstack([self._units, new])
            earlier, self._cosines = self._cosines, np.full((len(self._kept),) * 2, -np.inf)
            self._cosines[:-1, :-1], self._cosines[-1, :-1] = earlier, cosines
            if len(self._kept) > self._max_views:  # drop the later view of the closest pair
                del self._kept[later := self._cosines.max(axis=1).argmax()]
                keep = np.arange(self._max_views + 1) != later
                self._units, self._cosines = self._units[keep], self._cosines[keep][:, keep]

    def encoded(self, limit: int | None = None) -> list[View]:
        """All the views, or the `limit` most unlike ones."""
        if limit is None or self.count <= limit:
            return [view() for view in self._kept]
        return [self._kept[at]() for at in most_unlike(self._units, limit)]


class MainObjectViews(ViewSelector):
    """Follows the first frame's main object, also if it comes back with another id."""

    sighting = ""

    def add(self, frame: Detections) -> None:
        found = [each for each in frame.objects if each.sighting == self.sighting]
        if not found:
            main_first = frame.objects[frame.main : frame.main + 1] + frame.objects
            found = [each for each in main_first if not frame.has_objects or self._may_be_it(each)]
        for main in found[:1]:
            self.sighting = main.sighting
            self.offer(main)

    def _may_be_it(self, detection: Detection) -> bool:
        limit = self._bundle.limits.group
        return not self.count or bool(self.similarity(detection.embedding) >= limit)


def as_view(detection: Detection) -> View:
    jpeg = images.encode(detection.crop)
    token = detection.token.packed() if detection.token else None
    box = detection.box if detection.picture_id else None
    return View(
        detection.embedding.tolist(), jpeg, detection.file, detection.picture_id, token, box
    )
