"""The lessons and listings that `Client` and `Recognizer` both offer."""

import re
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import replies, requests
from owcl_stream.protocol.replies import Learned
from owcl_stream.protocol.sockets import Reply
from owcl_stream.sources.images import check_array, encode

Picture = Image | bytes  # an RGB array, or the bytes of an image file
Ids = str | Iterable[str]


class LearnerApi(ABC):
    @abstractmethod
    def _ask(self, request: requests.ToLearner, reply: type[Reply]) -> Reply: ...

    def _image_fields(self, pictures: Iterable[Picture]) -> dict[str, Any]:
        """The fields of a batch request that carry these images."""
        files = (p if isinstance(p, bytes) else encode(check_array(p), True) for p in pictures)
        return {"images": list(files)}

    def teach(
        self,
        label: str,
        images: Picture | Iterable[Picture] = (),
        *,
        sightings: Ids = (),
        embeddings: ArrayLike = (),
        correct: bool = False,
    ) -> Learned:
        """Teach one class from images, from the ids of groups or sightings, or from embeddings.

        With `correct`, the samples of other classes that show the same object move to this one.
        """
        batch = self._batch(images, sightings, embeddings)
        return self._ask(requests.Teach(label, **batch, correct=correct), Learned)

    def ignore(self, images: Picture | Iterable[Picture] = (), *, sightings: Ids = ()) -> Learned:
        """Teach that these show something to ignore, such as the background or a hand."""
        return self._ask(requests.Ignore(**self._batch(images, sightings)), Learned)

    def mark_unknown(
        self, images: Picture | Iterable[Picture] = (), *, sightings: Ids = ()
    ) -> Learned:
        """Teach that these belong to none of the classes."""
        return self._ask(requests.MarkUnknown(**self._batch(images, sightings)), Learned)

    def adapt(self, images: Picture | Iterable[Picture] = ()) -> Learned:
        """Adapt the head to unlabelled images of its scene; by default, to the inbox's views."""
        return self._ask(requests.Adapt(**self._batch(images, ())), Learned)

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
        """Clear groups or sightings from the inbox, and learn nothing from them."""
        request = requests.Dismiss(sightings=checked_ids(sightings))
        return self._ask(request, replies.Dismissed).sightings

    def classes(self) -> list[replies.ClassInfo]:
        return self._ask(requests.ListClasses(), replies.Classes).classes

    def samples(self, label: str) -> list[replies.SampleInfo]:
        return self._ask(requests.ListSamples(label), replies.Samples).samples

    def unknowns(self) -> list[replies.Group]:
        """The groups of sightings that wait for a label, the most often seen first."""
        return self._ask(requests.ListUnknowns(), replies.Unknowns).groups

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

    def _batch(self, images: Any, sightings: Ids, embeddings: ArrayLike = ()) -> dict[str, Any]:
        # An array with fewer than four axes is one image (or a mistake), never a list of images.
        is_several = _is_several(images) and getattr(images, "ndim", 4) >= 4
        try:
            rows = np.array(embeddings, np.float64, ndmin=2)
        except (TypeError, ValueError):
            raise OwclError("the embeddings are not valid", "give rows of equal length") from None
        return {
            "sightings": checked_ids(sightings),
            "embeddings": rows.tolist() if rows.size else [],
            **self._image_fields(images if is_several else [images]),
        }


def _is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, bytes | str)


def checked_ids(ids: Ids) -> list[str]:
    return [_checked_id(id) for id in (ids if _is_several(ids) else [ids])]


def _checked_id(id: object) -> str:
    if not (isinstance(id, str) and re.match(requests.ID_PATTERN, id)):
        raise OwclError(f"{reprlib.repr(id)} is not an id", "give the `id` that a listing shows")
    return id
