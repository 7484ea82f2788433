"""What a client may ask. `docs/protocol.md` describes every field."""

import uuid
from typing import Annotated, Literal

import msgspec

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Message

MAX_SAMPLES = 4096  # in one request
MAX_RECORDING_S = 300

ID_PATTERN = r"^[A-Za-z0-9_.:-]{1,64}$(?!\n)"  # the same in Python and in JSON Schema
Id = Annotated[str, msgspec.Meta(pattern=ID_PATTERN)]
FileName = Annotated[str, msgspec.Meta(max_length=4096)]


def new_id() -> str:
    return uuid.uuid4().hex


class View(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One look at a thing, already embedded."""

    embedding: list[float]
    image: bytes | None = None  # the crop that the model saw, as a JPEG
    file: FileName | None = None
    id: Id | None = None  # of the picture that was cropped, so that it is one sample by any bundle


class SharedSample(msgspec.Struct, frozen=True):
    """A sample on its way between two robots."""

    id: Id
    fingerprint: Id  # of the bundle that embedded it
    embedding: bytes  # little-endian float32
    image: bytes | None = None


class FleetReport(msgspec.Struct, frozen=True):
    """How a robot stands with its fleet."""

    server: str
    error: str | None  # why it is offline
    unsent: int  # lessons
    malformed: int  # messages that were set aside


class Request(Message, frozen=True, forbid_unknown_fields=True):
    pass


class LessonRequest(Request, frozen=True, kw_only=True, omit_defaults=True):
    # With no defaults in its bytes, its digest outlasts a release that adds a field.
    id: Id = msgspec.field(default_factory=new_id)  # sent twice, a lesson counts once


class Batch(LessonRequest, frozen=True, kw_only=True):
    sightings: list[Id] = []
    views: list[Id] | None = None  # of those sightings, take just these, if nobody has yet
    split: list[Id] | None = None  # the sightings whose other views are left out; by default all
    images: list[bytes] = []
    files: list[FileName] = []  # the names of those images
    picture_ids: list[Id | None] = []  # likewise, for images that are crops; see `View.id`
    embeddings: list[list[float]] = []
    clips: list[list[View]] = []  # each holds the views of one sighting
    shared: list[list[SharedSample]] = []  # likewise
    recording: Id | None = None  # one that inference keeps; see `Capture.keep`
    part_of: Id | None = None  # an earlier lesson that this one continues
    more: bool = False  # another part follows at once, so the head is not yet fitted
    correct: bool = False  # take along the samples of other classes that show the same object

    def __post_init__(self) -> None:
        views = sum(map(len, self.clips)) + sum(map(len, self.shared))
        if len(self.sightings) + len(self.images) + len(self.embeddings) + views > MAX_SAMPLES:
            raise OwclError(f"the batch is over the limit of {MAX_SAMPLES} samples; send several")
        for field, what in (("files", "name"), ("picture_ids", "id")):
            if len(getattr(self, field)) not in (0, len(self.images)):
                raise OwclError(
                    f"`{field}` needs one {what} for each of the `images`; or leave it out"
                )


class Teach(Batch, frozen=True, tag="teach"):
    """Add samples to a class, new or known."""

    label: str


class Ignore(Batch, frozen=True, tag="ignore"):
    """Teach that something is of no interest, as a background or a hand is."""


class MarkUnknown(Batch, frozen=True, tag="mark_unknown"):
    """Teach that something belongs to none of the classes."""


class Adapt(Batch, frozen=True, tag="adapt"):
    """Adapt the head to unlabelled views of its scene; by default, to those in the inbox."""


class Relabel(LessonRequest, frozen=True, tag="relabel"):
    """Move samples to a class, new or known."""

    samples: list[Id]
    label: str


class Rename(LessonRequest, frozen=True, tag="rename"):
    """Give a class a name that no other has."""

    label: str
    to: str


class Merge(LessonRequest, frozen=True, tag="merge"):
    """Make two classes one."""

    label: str
    into: str


class Forget(LessonRequest, frozen=True, tag="forget"):
    """Take a class or some samples out of the head. They stay on disk, for `undo`."""

    label: str | None = None
    samples: list[Id] = []


class Undo(LessonRequest, frozen=True, tag="undo"):
    """Take back a lesson; by default this robot's last. Or all of one robot's since a time."""

    lesson: Id | None = None
    robot: str | None = None
    since: float | None = None

    def __post_init__(self) -> None:
        if (self.robot is None) != (self.since is None) or (self.lesson and self.robot is not None):
            raise OwclError("name either a lesson, or both a robot and a time to undo since")


class Purge(LessonRequest, frozen=True, tag="purge"):
    """Erase images and embeddings for good."""

    label: str | None = None
    samples: list[Id] = []
    lesson: Id | None = None


class Dismiss(LessonRequest, frozen=True, tag="dismiss"):
    """Clear groups or sightings from the inbox, and learn nothing from them."""

    sightings: list[Id]
    views: list[Id] | None = None  # as in a batch
    split: list[Id] | None = None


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
    """Say how well a class is known, from views that are held out."""

    label: str


class FindSimilar(Request, frozen=True, tag="similar"):
    """Find the taught samples most like a sample, a view or an embedding."""

    to: Id | list[float]


class ListUnknowns(Request, frozen=True, tag="unknowns"):
    """List the groups that wait for a label, the most seen first."""

    limit: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None = None


class ListLessons(Request, frozen=True, tag="history"):
    """List the lessons, the oldest first."""


class GetImages(Request, frozen=True, tag="images"):
    """Get the JPEGs of samples or views."""

    samples: Annotated[list[Id], msgspec.Meta(max_length=256)]


class GetStatus(Request, frozen=True, tag="status"):
    """Say what the state holds, and what to expect at its own strictness or at another."""

    strictness: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


class GetVersions(Request, frozen=True, tag="versions"):
    """Tell at no cost whether the listings have changed."""


class GetContents(Request, frozen=True, tag="contents"):
    """List every sample that counts, by class and sighting."""


class GetSamples(Request, frozen=True, tag="shared"):
    """Get samples as another robot takes them."""

    samples: Annotated[list[Id], msgspec.Meta(max_length=256)]
    with_images: bool = True
    as_taught: bool = False  # with the embeddings that they were taught by, and not this bundle's


class GetLog(Request, frozen=True, tag="log"):
    """Get the lessons that were stored after a position, as another robot takes them."""

    after: Annotated[int, msgspec.Meta(ge=0)] = 0
    fleet: FleetReport | None = None  # for `status` to show
    wait_s: Annotated[float, msgspec.Meta(ge=0, le=60)] = 0  # for a lesson, if there is none yet


class Receive(Request, frozen=True, tag="receive"):
    """Take in other robots' lessons and samples, in any order, and as often as they come."""

    lessons: list[bytes] = []
    samples: Annotated[list[SharedSample], msgspec.Meta(max_length=MAX_SAMPLES)] = []


class GetSources(Request, frozen=True, tag="sources"):
    """Say how each source is doing."""


class FindSource(Request, frozen=True, tag="find_source"):
    """Say how the sources that read from an address are doing."""

    identity: str


class Record(Request, frozen=True, tag="record"):
    """Record the views that a source gives from now on."""

    source: str
    seconds: Annotated[float, msgspec.Meta(gt=0, le=MAX_RECORDING_S)]


class GetPreview(Request, frozen=True, tag="preview"):
    """Get a source's latest picture, with its prediction."""

    source: str


class Capture(Request, frozen=True, tag="capture"):
    """Get the views that a source gave between two `captured_at` times of the last 20 s."""

    source: str
    since: float
    until: float
    sighting: Id | None = None  # take no frames but this one's
    keep: bool = False  # reply with an id that a batch takes, in place of the views


class GetRecording(Request, frozen=True, tag="recording"):
    """Get the views of one of the last few captures that were kept."""

    id: Id


class SetRegion(Request, frozen=True, tag="set_region"):
    """Set the part of a source's frame to look at: left, top, width and height, as shares."""

    source: str
    region: tuple[float, float, float, float]


ToLearner = (
    Teach
    | Ignore
    | MarkUnknown
    | Adapt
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
    | ListLessons
    | GetImages
    | GetStatus
    | GetVersions
    | GetContents
    | GetSamples
    | GetLog
    | Receive
)
ToInference = GetSources | FindSource | Record | GetPreview | Capture | GetRecording | SetRegion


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
