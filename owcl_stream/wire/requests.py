"""What a client may ask. `docs/protocol.md` describes every field."""

import uuid
from typing import Annotated

import msgspec

from owcl_stream.errors import OwclError
from owcl_stream.wire.events import Message

MAX_SAMPLES = 4096  # in one request
MAX_RECORDING_S = 300

ID_PATTERN = r"^[A-Za-z0-9_.:-]{1,64}\Z"
Id = Annotated[str, msgspec.Meta(pattern=ID_PATTERN)]


def new_id() -> str:
    return uuid.uuid4().hex


class View(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One look at a thing, already embedded."""

    embedding: list[float]
    image: bytes | None = None  # the crop that the model saw, as a JPEG
    file: Annotated[str, msgspec.Meta(max_length=4096)] | None = None


class Request(Message, frozen=True, forbid_unknown_fields=True):
    pass


class LessonRequest(Request, frozen=True, kw_only=True):
    id: Id = msgspec.field(default_factory=new_id)  # sent twice, a lesson counts once


class Batch(LessonRequest, frozen=True, kw_only=True):
    sightings: list[Id] = []
    images: list[bytes] = []
    embeddings: list[list[float]] = []
    clips: list[list[View]] = []  # each holds the views of one sighting
    part_of: Id | None = None  # an earlier lesson that this one continues

    def __post_init__(self) -> None:
        views = sum(map(len, self.clips))
        if len(self.sightings) + len(self.images) + len(self.embeddings) + views > MAX_SAMPLES:
            raise OwclError(f"the batch is over the limit of {MAX_SAMPLES} samples; send several")


class Teach(Batch, frozen=True, tag="teach"):
    label: str


class Ignore(Batch, frozen=True, tag="ignore"):
    pass


class MarkUnknown(Batch, frozen=True, tag="mark_unknown"):
    pass


class Relabel(LessonRequest, frozen=True, tag="relabel"):
    samples: list[Id]
    label: str


class Rename(LessonRequest, frozen=True, tag="rename"):
    label: str
    to: str


class Merge(LessonRequest, frozen=True, tag="merge"):
    label: str
    into: str


class Forget(LessonRequest, frozen=True, tag="forget"):
    label: str | None = None
    samples: list[Id] = []


class Undo(LessonRequest, frozen=True, tag="undo"):
    lesson: Id | None = None


class Purge(LessonRequest, frozen=True, tag="purge"):
    label: str | None = None
    samples: list[Id] = []
    lesson: Id | None = None


class Dismiss(Request, frozen=True, tag="dismiss"):
    sightings: list[Id]


class ListClasses(Request, frozen=True, tag="classes"):
    pass


class ListSamples(Request, frozen=True, tag="samples"):
    label: str


class ListUnknowns(Request, frozen=True, tag="unknowns"):
    pass


class ListLessons(Request, frozen=True, tag="history"):
    pass


class GetImages(Request, frozen=True, tag="images"):
    samples: Annotated[list[Id], msgspec.Meta(max_length=256)]


class GetStatus(Request, frozen=True, tag="status"):
    pass


class GetSources(Request, frozen=True, tag="sources"):
    pass


class Record(Request, frozen=True, tag="record"):
    source: str
    seconds: Annotated[float, msgspec.Meta(gt=0, le=MAX_RECORDING_S)]


ToLearner = (
    Teach
    | Ignore
    | MarkUnknown
    | Relabel
    | Rename
    | Merge
    | Forget
    | Undo
    | Purge
    | Dismiss
    | ListClasses
    | ListSamples
    | ListUnknowns
    | ListLessons
    | GetImages
    | GetStatus
)
ToInference = GetSources | Record


class Sighting(Message, frozen=True, tag="sighting"):
    """From inference to the learner: an unknown sighting so far. It replaces its earlier forms."""

    id: Id
    source: str
    first_frame: int
    last_frame: int
    frames: int
    first_seen: float
    last_seen: float
    ended: bool
    views: list[View]
