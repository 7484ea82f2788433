"""Lessons as the log holds them. They name classes and samples by ids that never change."""

import hashlib
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from owcl_stream.domain import labels
from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.embeddings import as_blob
from owcl_stream.domain.examples import Role

# Two class ids are reserved. Their classes have no name, and these roles.
RESERVED: dict[str, Role] = {"ignored": "ignored", "unknown": "unknown"}
# A third marks the scene's unlabelled views. They adapt the head, and may also be in a class.
SCENE = "scene"
# A description is stored as a sample with no image. Its id has this prefix, and `file` is its text.
_DESCRIPTION = "text-"
# A background is a view of the scene without the taught object. Its id has this prefix.
_BACKGROUND = "background-"
NO_EMBEDDING = np.zeros(0, np.float32)


@dataclass(frozen=True)
class Sample:
    embedding: Floats  # (D,) float32, raw; empty if the bundle in use has none for it
    image: bytes | None = None
    file: str | None = None
    stored_as: str | None = None
    foreign: tuple[str, bytes] | None = None  # another bundle's fingerprint, and its embedding
    token: bytes | None = None  # see `tokens`

    @property
    def id(self) -> str:
        """A hash of its picture, if that is known; otherwise a hash of its embedding."""
        return self.stored_as or hashlib.sha256(as_blob(self.embedding)).hexdigest()[:24]


def description_id(text: str) -> str:
    return _DESCRIPTION + hashlib.sha256(labels.key(text).encode()).hexdigest()[:24]


def is_description(sample: str) -> bool:
    return sample.startswith(_DESCRIPTION)


def as_background(sample: Sample) -> Sample:
    return replace(sample, stored_as=_BACKGROUND + sample.id[-24:], file=None)


def is_background(sample: str) -> bool:
    return sample.startswith(_BACKGROUND)


class _Action(msgspec.Struct, frozen=True, tag=lambda name: name.removesuffix("Action").lower()):
    pass


class TeachAction(_Action, frozen=True):
    class_id: str
    name: str  # used if the class does not exist when the lesson is applied
    sightings: list[list[str]]

    @property
    def samples(self) -> list[str]:
        return [sample for sighting in self.sightings for sample in sighting]

    @property
    def is_background(self) -> bool:
        return self.class_id == SCENE and all(map(is_background, self.samples))


class RelabelAction(_Action, frozen=True):
    class_id: str
    name: str
    samples: list[str]


class RenameAction(_Action, frozen=True):
    class_id: str
    name: str


class MergeAction(_Action, frozen=True):
    class_id: str
    into: str
    name: str  # of `into`


class ForgetAction(_Action, frozen=True):
    class_id: str | None
    samples: list[str]


class UndoAction(_Action, frozen=True):
    lesson: str
    others: list[str] = []  # further lessons that are undone together with it

    @property
    def lessons(self) -> list[str]:
        return [self.lesson, *self.others]


class PurgeAction(_Action, frozen=True):
    samples: list[str]


class DismissAction(_Action, frozen=True):
    """Clears sightings from one robot's inbox. It is not sent to a fleet."""

    sightings: list[str]


Action = (
    TeachAction
    | RelabelAction
    | RenameAction
    | MergeAction
    | ForgetAction
    | UndoAction
    | PurgeAction
    | DismissAction
)


class Lesson(msgspec.Struct, frozen=True):
    id: str
    origin: str  # the state in which it was given
    counter: int  # a Lamport clock: above that of every lesson that its origin had
    time: float
    action: Action
    summary: str = ""
    part_of: str | None = None  # the first part of its lesson; the parts are undone together
    digest: str = ""  # of the request, to tell a retry from another request with the same id
    robot: str = ""  # the name of its origin at the time

    @property
    def whole(self) -> str:
        """The id of the whole lesson, of which this may be a part."""
        return self.part_of or self.id

    @property
    def taught(self) -> list[str]:
        return self.action.samples if isinstance(self.action, TeachAction) else []

    @property
    def purged(self) -> list[str]:
        return self.action.samples if isinstance(self.action, PurgeAction) else []
