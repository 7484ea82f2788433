"""The lessons and listings that `Client` and `Recognizer` both offer."""

import re
import reprlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box, checked_box
from owcl_stream.domain.errors import OwclError, as_owcl_error
from owcl_stream.domain.examples import Status
from owcl_stream.protocol import replies, requests
from owcl_stream.protocol.replies import Learned
from owcl_stream.protocol.sockets import Reply
from owcl_stream.sources import disk
from owcl_stream.sources.files import require_entry
from owcl_stream.sources.images import check_array, encode

Picture = Image | bytes  # an RGB array, or the bytes of an image file
Pictures = Picture | str | PathLike[str] | Iterable[Picture | str | PathLike[str]]
Ids = str | Iterable[str]


class LearnerApi(ABC):
    @abstractmethod
    def _ask(self, request: requests.ToLearner, reply: type[Reply]) -> Reply: ...

    def _send_batch(
        self,
        batch: Callable[..., requests.ToLearner],
        pictures: list[Picture],
        boxes: list[Box | None],
    ) -> Learned:
        """Send the request that `batch` makes from the fields that carry these images."""
        files = [p if isinstance(p, bytes) else encode(p, lossless=True) for p in pictures]
        return self._ask(batch(images=files, boxes=boxes), Learned)

    def teach(
        self,
        label: str,
        images: Pictures = (),
        *,
        sightings: Ids = (),
        boxes: ArrayLike | Sequence[Box | None] = (),
        embeddings: ArrayLike = (),
        correct: bool = False,
    ) -> Learned:
        """Teach one class from images, from the ids of groups or sightings, or from embeddings.

        An image teaches its main object, or else its entry in `boxes`: x0, y0, x1, y1 in pixels.
        With `correct`, the samples of other classes that show the same object move to this one.
        """
        lesson = partial(requests.Teach, label, correct=correct)
        return self._batch(lesson, images, sightings, embeddings, boxes)

    def ignore(self, images: Pictures = (), *, sightings: Ids = ()) -> Learned:
        """Teach that these show something to ignore, such as the background or a hand."""
        return self._batch(requests.Ignore, images, sightings)

    def mark_unknown(self, images: Pictures = (), *, sightings: Ids = ()) -> Learned:
        """Teach that these belong to none of the classes."""
        return self._batch(requests.MarkUnknown, images, sightings)

    def adapt(self, images: Pictures = ()) -> Learned:
        """Adapt the head to unlabelled images of its scene; by default, to the inbox's views."""
        return self._batch(requests.Adapt, images, ())

    def describe(self, *labels: str, text: str | None = None) -> Learned:
        """Make classes from their names alone. `text` describes one class better than its name."""
        return self._ask(requests.Describe(list(labels), text), Learned)

    def relabel(self, samples: Ids, label: str) -> Learned:
        return self._ask(requests.Relabel(checked_ids(samples), label), Learned)

    def rename(self, label: str, to: str) -> Learned:
        return self._ask(requests.Rename(label, to), Learned)

    def merge(self, label: str, into: str) -> Learned:
        return self._ask(requests.Merge(label, into), Learned)

    def forget(self, label: str | None = None, *, samples: Ids = ()) -> Learned:
        """Remove a class or some samples from the head. They stay on disk, for `undo`."""
        return self._ask(requests.Forget(label, checked_ids(samples)), Learned)

    def undo(
        self, lesson: str | None = None, *, robot: str | None = None, since: float | None = None
    ) -> Learned:
        """Undo a lesson (by default this robot's last), or a robot's lessons since a time."""
        return self._ask(requests.Undo(lesson and _checked_id(lesson), robot, since), Learned)

    def purge(
        self, label: str | None = None, *, samples: Ids = (), lesson: str | None = None
    ) -> Learned:
        """Permanently erase the images and embeddings of a class, of samples or of a lesson."""
        return self._ask(
            requests.Purge(label, checked_ids(samples), lesson and _checked_id(lesson)), Learned
        )

    def dismiss(self, sightings: Ids) -> int:
        """Clear groups or sightings from the inbox or the review, and learn nothing from them."""
        request = requests.Dismiss(sightings=checked_ids(sightings))
        return self._ask(request, replies.Dismissed).sightings

    def classes(self) -> list[replies.ClassInfo]:
        return self._ask(requests.ListClasses(), replies.Classes).classes

    def samples(self, label: str) -> list[replies.SampleInfo]:
        return self._ask(requests.ListSamples(label), replies.Samples).samples

    def unknowns(self) -> list[replies.Group]:
        """The groups of sightings that wait for a label, the most often seen first."""
        return self._ask(requests.ListUnknowns(), replies.Unknowns).groups

    def seen(
        self,
        label: str | None = None,
        *,
        called: str | None = None,
        status: Status | None = None,
        source: str | None = None,
        zone: str | None = None,
        since: float | datetime | None = None,
        until: float | datetime | None = None,
        text: str | None = None,
        limit: int | None = 50,
    ) -> list[replies.SeenSighting]:
        """Past and present sightings: the last seen first, or the best match for `text` first.

        `label` is what a sighting is, after any correction; `called` is what the robot named it.
        Times are datetimes, or seconds since 1970. With a `limit` of None, it gives all of them.
        """
        _check_limit(limit)
        request = requests.ListSeen(
            label=label,
            called=called,
            status=status,
            source=source,
            zone=zone,
            since=_as_seconds(since),
            until=_as_seconds(until),
            text=text,
        )
        found: list[replies.SeenSighting] = []
        while size := min(requests.MAX_PAGE, sys.maxsize if limit is None else limit - len(found)):
            page = self._ask(replace(request, limit=size), replies.Seen)
            found += page.sightings
            if not page.cursor:
                break
            request = replace(request, cursor=page.cursor)
        return found

    def to_review(self, limit: int | None = None) -> list[replies.SeenSighting]:
        """The sightings whose names are most likely wrong; by default, the rest of today's five."""
        _check_limit(limit)
        return self._ask(requests.ListToReview(limit), replies.Seen).sightings

    def label(self, sightings: Ids, label: str, *, correct: bool = False) -> Learned:
        """Confirm, correct or give the name of sightings: past ones, or those in view."""
        return self.teach(label, sightings=sightings, correct=correct)

    def history(self) -> list[replies.LessonInfo]:
        return self._ask(requests.ListLessons(), replies.History).lessons

    def images(self, samples: Ids) -> Iterator[tuple[str, bytes]]:
        """Yield the id and JPEG of each of these samples or views that has an image."""
        ids = checked_ids(samples)
        for start in range(0, len(ids), 256):
            request = requests.GetImages(ids[start : start + 256])
            yield from self._ask(request, replies.Images).images.items()

    def status(self) -> replies.LearnerStatus:
        return self._ask(requests.GetStatus(), replies.LearnerStatus)

    def _batch(
        self,
        lesson: Callable[..., requests.ToLearner],
        images: Any,
        sightings: Ids,
        embeddings: ArrayLike = (),
        boxes: Any = (),
    ) -> Learned:
        # An array with fewer than four axes is one image (or a mistake), never a list of images.
        is_several = _is_several(images) and getattr(images, "ndim", 4) >= 4
        try:
            rows = np.array(embeddings, np.float64, ndmin=2)
        except (TypeError, ValueError):
            raise OwclError("the embeddings are not valid", "give rows of equal length") from None
        pictures = [_picture(image) for image in (images if is_several else [images])]
        boxes = list(boxes) if _is_several(boxes) else [boxes] * (boxes is not None)
        if boxes and isinstance(boxes[0], Real):  # one box, and not a list of them
            boxes = [boxes]
        if len(boxes) not in (0, len(pictures)):
            raise OwclError("`boxes` needs one box for each image", "give None for its main object")
        fields = {
            "sightings": checked_ids(sightings),
            "embeddings": rows.tolist() if rows.size else [],
        }
        checked = [None if box is None else checked_box(box) for box in boxes]
        return self._send_batch(partial(lesson, **fields), pictures, checked)


def _picture(image: object) -> Picture:
    if isinstance(image, str | PathLike):
        require_entry(path := Path(image).expanduser())
        try:
            return disk.read_bytes(path)
        except OSError as error:
            raise as_owcl_error(error) from None
    return image if isinstance(image, bytes) else check_array(image)


def _is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, bytes | str)


def checked_ids(ids: Ids) -> list[str]:
    return [_checked_id(id) for id in (ids if _is_several(ids) else [ids])]


def _checked_id(id: object) -> str:
    if not (isinstance(id, str) and re.match(requests.ID_PATTERN, id)):
        raise OwclError(f"{reprlib.repr(id)} is not an id", "give the `id` that a listing shows")
    return id


def _check_limit(limit: int | None) -> None:
    if limit is not None and not (isinstance(limit, int) and limit >= 0):
        raise OwclError(f"{limit!r} is not a valid limit", "give a whole number, or None")


def _as_seconds(time: float | datetime | None) -> float | None:
    if isinstance(time, datetime):
        return time.timestamp()
    return float(time) if isinstance(time, Real) else time
