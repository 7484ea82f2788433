"""The requests that a client can send. `docs/protocol.md` describes every field."""

import math
import uuid
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, UnsetType

from owcl_stream.domain import tokens
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.errors import Code, OwclError
from owcl_stream.domain.events import Message
from owcl_stream.domain.examples import Status

MAX_SAMPLES = 4096  # in one request
MAX_RECORDING_S = 300
MAX_PAGE = 500  # past sightings in one reply
MAX_RECORDED_VIEWS = 8  # of a past sighting
MAX_DESCRIBED, MAX_DESCRIPTION = 128, 200  # classes in one request, and characters of a text

ID_PATTERN = r"^[A-Za-z0-9_.:-]{1,64}$(?!\n)"  # the same in Python and in JSON Schema
Id = Annotated[str, msgspec.Meta(pattern=ID_PATTERN)]
FileName = Annotated[str, msgspec.Meta(max_length=4096)]
PageSize = Annotated[int, msgspec.Meta(ge=1, le=MAX_PAGE)]
TokenBytes = Annotated[bytes, msgspec.Meta(max_length=tokens.MAX_BYTES)]


def new_id() -> str:
    return uuid.uuid4().hex


class View(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One embedded view of an object."""

    embedding: list[float]
    image: bytes | None = None  # the crop that the model saw, as a JPEG
    file: FileName | None = None
    id: Id | None = None  # of the uncropped picture, so that the sample's id is bundle-independent
    token: TokenBytes | None = None  # from the finder
    box: Box | None = None  # in the photograph that it was cropped from
    scene: bytes | None = None  # a JPEG of a frame that shows the object
    scene_box: Box | None = None  # the object in that picture, in fractions


class SharedSample(msgspec.Struct, frozen=True):
    """A sample in the form in which robots exchange it."""

    id: Id
    fingerprint: Id  # of the bundle that embedded it
    embedding: bytes  # little-endian float32
    image: bytes | None = None
    text: Annotated[str, msgspec.Meta(max_length=MAX_DESCRIPTION)] | UnsetType = UNSET
    token: TokenBytes | UnsetType = UNSET


class FleetReport(msgspec.Struct, frozen=True):
    """The status of a robot's connection to its fleet."""

    server: str
    error: str | None  # why it is offline
    unsent: int  # lessons
    malformed: int  # records on the server that were skipped


class Request(Message, frozen=True, forbid_unknown_fields=True):
    pass


class LessonRequest(Request, frozen=True, kw_only=True, omit_defaults=True):
    # Defaults are not encoded, so a request keeps its digest when a release adds a field.
    id: Id = msgspec.field(default_factory=new_id)  # a lesson that is resent counts once


class Batch(LessonRequest, frozen=True, kw_only=True):
    sightings: list[Id] = []  # groups or sightings in the inbox; or else past or present ones
    recorded: list[Id] = []  # sightings as the record has them, even if the inbox does too
    views: list[Id] | None = None  # use only these views of the sightings, if still unlabelled
    split: list[Id] | None = None  # the sightings whose other views are left out; by default, all
    images: list[bytes] = []
    files: list[FileName] = []  # the names of those images
    boxes: list[Box | None] = []  # the object in each image; by default, its main object
    embeddings: list[list[float]] = []
    clips: list[list[View]] = []  # each holds the views of one sighting
    backgrounds: list[View] = []  # other boxes of the frames that the clips are from
    shared: list[list[SharedSample]] = []  # each holds the samples of one sighting
    recording: Id | None = None  # a recording that inference keeps; see `Capture.keep`
    part_of: Id | None = None  # an earlier lesson that this one continues
    more: bool = False  # another part follows at once, so the head is not yet fitted
    correct: bool = False  # also move other classes' samples that show the same object

    def __post_init__(self) -> None:
        views = sum(map(len, self.clips)) + sum(map(len, self.shared)) + len(self.backgrounds)
        sightings = len(self.sightings) + len(self.recorded)
        if sightings + len(self.images) + len(self.embeddings) + views > MAX_SAMPLES:
            cause = f"the batch is over the limit of {MAX_SAMPLES} samples"
            raise OwclError(cause, "send it in several batches", "over_limit")
        for field, what in (("files", "name"), ("boxes", "box")):
            if len(getattr(self, field)) not in (0, len(self.images)):
                raise OwclError(f"`{field}` needs one {what} for each image", "fix it, or omit it")


class Teach(Batch, frozen=True, tag="teach"):
    """Add samples to a new or existing class."""

    label: str


class Ignore(Batch, frozen=True, tag="ignore"):
    """Teach that something is of no interest, such as a background or a hand."""


class MarkUnknown(Batch, frozen=True, tag="mark_unknown"):
    """Teach that something belongs to none of the classes."""


class Adapt(Batch, frozen=True, tag="adapt"):
    """Adapt the head to unlabelled views of its scene; by default, to those in the inbox."""


class Describe(LessonRequest, frozen=True, tag="describe"):
    """Make classes from words alone. `text` describes one class better than its name does."""

    labels: list[str]
    text: str | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.labels) <= MAX_DESCRIBED:
            code: Code = "over_limit" if self.labels else "invalid"
            raise OwclError(f"describe from 1 to {MAX_DESCRIBED} classes at a time", code=code)
        if self.text is not None and len(self.labels) > 1:
            raise OwclError("a description is for one class", "describe each class by itself")


class Relabel(LessonRequest, frozen=True, tag="relabel"):
    """Move samples to a new or existing class."""

    samples: list[Id]
    label: str


class Rename(LessonRequest, frozen=True, tag="rename"):
    """Rename a class. The new name must not be in use."""

    label: str
    to: str


class Merge(LessonRequest, frozen=True, tag="merge"):
    """Merge one class into another."""

    label: str
    into: str


class Forget(LessonRequest, frozen=True, tag="forget"):
    """Remove a class or some samples from the head. They stay on disk, for `undo`."""

    label: str | None = None
    samples: list[Id] = []


class Undo(LessonRequest, frozen=True, tag="undo"):
    """Undo a lesson (by default, this robot's last), or all of a robot's lessons since a time."""

    lesson: Id | None = None
    robot: str | None = None
    since: float | None = None

    def __post_init__(self) -> None:
        if (self.robot is None) != (self.since is None) or (self.lesson and self.robot is not None):
            raise OwclError("name either a lesson, or both a robot and a time to undo since")


class Purge(LessonRequest, frozen=True, tag="purge"):
    """Erase images and embeddings permanently."""

    label: str | None = None
    samples: list[Id] = []
    lesson: Id | None = None


class Dismiss(LessonRequest, frozen=True, tag="dismiss"):
    """Remove groups or sightings from the inbox or the review without learning from them."""

    sightings: list[Id] = []
    views: list[Id] | None = None  # as in a batch
    split: list[Id] | None = None
    recorded: Annotated[list[Id], msgspec.Meta(max_length=MAX_SAMPLES)] = []


class ListClasses(Request, frozen=True, tag="classes"):
    """List the classes."""


class ListSamples(Request, frozen=True, tag="samples"):
    """List the samples of a class, or those that are ignored or marked unknown."""

    label: str | None = None
    role: Literal["ignored", "unknown"] | None = None

    def __post_init__(self) -> None:
        if (self.label is None) == (self.role is None):
            raise OwclError("name either a class or a role to list the samples of")


class Review(Request, frozen=True, tag="review"):
    """Measure how well a class is recognised, on held-out views."""

    label: str


class FindSimilar(Request, frozen=True, tag="similar"):
    """Find the taught samples most similar to a sample, a view or an embedding."""

    to: Id | list[float]


class ListUnknowns(Request, frozen=True, tag="unknowns"):
    """List the groups that wait for a label, the most frequently seen first."""

    limit: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None = None
    sightings: Annotated[list[Id], msgspec.Meta(max_length=MAX_SAMPLES)] = []  # see `Departure`


class ListSeen(Request, frozen=True, tag="seen", kw_only=True):
    """List past and present sightings: the last seen first, or the best match for `text`."""

    label: str | None = None  # what it is, after any answer
    called: str | None = None  # what the robot named it
    status: Status | None = None
    source: str | None = None
    zone: str | None = None
    since: float | None = None
    until: float | None = None
    text: Annotated[str, msgspec.Meta(max_length=MAX_DESCRIPTION)] | None = None
    ids: Annotated[list[Id], msgspec.Meta(max_length=MAX_PAGE)] | None = None
    limit: PageSize = 50
    cursor: Annotated[str, msgspec.Meta(max_length=100)] | None = None  # from the page before

    def __post_init__(self) -> None:
        times = (time for time in (self.since, self.until) if time is not None)
        if not all(isinstance(time, int | float) and math.isfinite(time) for time in times):
            raise OwclError("`since` or `until` is not a time", "give seconds since 1970")
        if self.text is not None and not str(self.text).strip():
            raise OwclError("there are no words to search for", "give some, or leave `text` out")


class ListToReview(Request, frozen=True, tag="to_review"):
    """List the sightings whose names are most likely wrong; by default, the rest of today's."""

    limit: Annotated[int, msgspec.Meta(ge=1, le=50)] | None = None


class ListLessons(Request, frozen=True, tag="history"):
    """List the lessons, the oldest first."""


class GetImages(Request, frozen=True, tag="images"):
    """Get the JPEGs of samples or views, or of the scenes of sightings."""

    samples: Annotated[list[Id], msgspec.Meta(max_length=256)]


class GetStatus(Request, frozen=True, tag="status"):
    """Get the state's counts, and the expected recall at its own strictness or a given one."""

    strictness: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


class GetVersions(Request, frozen=True, tag="versions"):
    """Get the version numbers that change when the listings do. This request is cheap."""


class GetContents(Request, frozen=True, tag="contents"):
    """List every sample that the head uses, by class and sighting."""


class GetSamples(Request, frozen=True, tag="shared"):
    """Get samples in the form in which robots exchange them."""

    samples: Annotated[list[Id], msgspec.Meta(max_length=256)]
    with_images: bool = True
    as_taught: bool = False  # return the original embeddings, not those of this robot's bundle


class GetLog(Request, frozen=True, tag="log"):
    """Get the lessons stored after a position, in the form in which robots exchange them."""

    after: Annotated[int, msgspec.Meta(ge=0)] = 0
    fleet: FleetReport | None = None  # for `status` to show
    wait_s: Annotated[float, msgspec.Meta(ge=0, le=60)] = 0  # how long to wait for a lesson


class Receive(Request, frozen=True, tag="receive"):
    """Store other robots' lessons and samples. Their order and any duplicates have no effect."""

    lessons: list[bytes] = []
    samples: Annotated[list[SharedSample], msgspec.Meta(max_length=MAX_SAMPLES)] = []


class GetSources(Request, frozen=True, tag="sources"):
    """Get the status of each source."""


class FindSource(Request, frozen=True, tag="find_source"):
    """Get the status of the sources that read from an address."""

    identity: str


class Record(Request, frozen=True, tag="record"):
    """Record a source's views for the next seconds."""

    source: str
    seconds: Annotated[float, msgspec.Meta(gt=0, le=MAX_RECORDING_S)]


class GetPreview(Request, frozen=True, tag="preview"):
    """Get a source's latest picture, with its prediction."""

    source: str


class Capture(Request, frozen=True, tag="capture"):
    """Get a source's views between two `captured_at` times of the last 20 s."""

    source: str
    since: float
    until: float
    sighting: Id | None = None  # use only the frames of this sighting
    keep: bool = False  # keep the views, and reply with an id for a batch's `recording`
    unknowns: bool = False  # give a clip of each object that is unknown at `until`


class AddObject(Request, frozen=True, tag="add_object"):
    """Track an object that the finder has missed, from its box in the frame of `captured_at`."""

    source: str
    box: Box
    captured_at: float | None = None  # by default, the latest frame


class GetRecording(Request, frozen=True, tag="recording"):
    """Get the views of a capture that was kept. Only the last few are available."""

    id: Id


class GetPicture(Request, frozen=True, tag="picture"):
    """Get the picture of a recent frame."""

    source: str
    frame: int
    captured_at: float | None = None  # tells the frame from one of its number before a restart


class GetSightingViews(Request, frozen=True, tag="sighting_views"):
    """Get a sighting's views of the last 20 s, from whichever source has it."""

    sighting: Id


class SetRegion(Request, frozen=True, tag="set_region"):
    """Set a source's region: left, top, width and height, as fractions of the frame."""

    source: str
    region: tuple[float, float, float, float]


ToLearner = (
    Teach
    | Ignore
    | MarkUnknown
    | Adapt
    | Describe
    | Relabel
    | Rename
    | Merge
    | Forget
    | Undo
    | Purge
    | Dismiss
    | ListClasses
    | ListSamples
    | Review
    | FindSimilar
    | ListUnknowns
    | ListSeen
    | ListToReview
    | ListLessons
    | GetImages
    | GetStatus
    | GetVersions
    | GetContents
    | GetSamples
    | GetLog
    | Receive
)
ToInference = (
    GetSources
    | FindSource
    | Record
    | GetPreview
    | Capture
    | AddObject
    | GetRecording
    | GetPicture
    | GetSightingViews
    | SetRegion
)


class Sighting(Message, frozen=True, tag="sighting"):
    """A sighting, sent by inference to the learner. It replaces its earlier versions."""

    id: Id
    source: str
    first_frame: int
    last_frame: int
    frames: int
    first_seen: float
    last_seen: float
    ended: bool
    views: list[View]
    scene: bytes | None = None  # a JPEG of a frame's region
    box: Box | None = None  # in that picture, in fractions
    needs_a_label: bool = True  # whether it is for the inbox, and not only for the record
    status: Status = "unknown"
    label: str | None = None
    confidence: float = 0.0
    zones: list[str] = []
