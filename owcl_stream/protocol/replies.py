"""The replies that a client can receive. `docs/protocol.md` describes every field."""

from typing import Literal

import msgspec

from owcl_stream.domain.boxes import Box
from owcl_stream.domain.errors import Code, OwclError, reason
from owcl_stream.domain.events import Heartbeat, Message, Prediction
from owcl_stream.domain.examples import Readiness, Role, Status
from owcl_stream.protocol.requests import FleetReport, Id, SharedSample, View


class Refusal(Message, frozen=True, tag="error"):
    message: str  # the cause and the hint in one line
    code: Code = "failed"
    cause: str = ""
    hint: str | None = None

    @classmethod
    def of(cls, error: OwclError) -> "Refusal":
        def text(line: str) -> str:
            return line.encode(errors="replace").decode()  # a path may not be valid Unicode

        return cls(
            text(reason(error)), error.code, text(error.cause), error.hint and text(error.hint)
        )


class SamplesTaken(msgspec.Struct, frozen=True):
    """The samples that a lesson moved out of another class."""

    role: Role
    label: str | None
    samples: int
    emptied: bool


class TaughtObject(msgspec.Struct, frozen=True):
    """The part of a photograph that a lesson took as a sample."""

    sample: str
    file: str | None
    box: Box


class Cleared(msgspec.Struct, frozen=True):
    """Other sightings that left the inbox, because a lesson made the head recognise them."""

    role: Role
    label: str | None
    sightings: list[str]
    groups: int  # those that left whole


class Learned(Message, frozen=True, tag="learned"):
    """The lesson is on disk. The head with this version includes it, and so do all later heads."""

    lesson: str
    head_version: int
    samples: int
    summary: str
    skipped: list[str] = []
    taken: list[SamplesTaken] = []
    unreached: list[str] = []  # where a purge could not erase, and what to do about it
    objects: list[TaughtObject] = []
    copies: int = 0  # pictures that the class had already, or that the batch held twice
    cleared: list[Cleared] = []


class Dismissed(Message, frozen=True, tag="dismissed"):
    sightings: int
    lesson: str
    head_version: int
    summary: str


class ClassInfo(msgspec.Struct, frozen=True):
    name: str
    samples: int
    sightings: int
    cover: str  # the sample to show as the class's thumbnail
    descriptions: list[str] = []  # they count among the samples
    precision: float | None = None  # the fraction of the reviewed sightings that were confirmed
    reviewed: int = 0  # sightings that got this name, and have been confirmed or corrected


class Classes(Message, frozen=True, tag="classes"):
    classes: list[ClassInfo]
    ignored: int  # samples
    unknown: int


class SampleInfo(msgspec.Struct, frozen=True):
    id: str
    file: str | None
    has_image: bool
    text: str | None = None  # if the sample is a description


class Samples(Message, frozen=True, tag="samples"):
    samples: list[SampleInfo]


class Suspect(msgspec.Struct, frozen=True):
    """A sample that looks mislabelled."""

    sample: str
    looks_like: str


class ClassReview(Message, frozen=True, tag="review"):
    readiness: Readiness
    held_out: int
    recognised: int
    confused_with: str | None
    suspects: list[Suspect]
    views: int = 0  # distinct ones: near copies count once


class Neighbour(msgspec.Struct, frozen=True):
    sample: str
    role: Role
    label: str | None
    likeness: float


class Similar(Message, frozen=True, tag="similar"):
    samples: list[Neighbour]


class SightingInfo(msgspec.Struct, frozen=True):
    id: str
    source: str
    first_frame: int
    last_frame: int
    frames: int
    first_seen: float
    last_seen: float
    ended: bool
    views: list[str]
    box: Box | None = None  # in its scene, in fractions; the scene's image has the sighting's id


class SeenSighting(SightingInfo, frozen=True, kw_only=True):
    """A sighting in the record. `status` and `label` are an operator's, if one has answered."""

    scene: str | None  # the id of the picture that `box` is in
    status: Status
    label: str | None
    called: str | None  # the name that the robot gave it
    confidence: float  # in that name
    zones: list[str]  # those that it has been in, the latest last
    answer: Literal["confirmed", "corrected", "dismissed"] | None = None
    lesson: str | None = None  # that gave the answer
    reason: Literal["doubtful", "own_cluster"] | None = None  # why it is up for review
    similar: int = 0  # in the review: the other sightings of that name that resemble it


class Seen(Message, frozen=True, tag="seen"):
    sightings: list[SeenSighting]
    cursor: str | None  # for the next page, if there is one
    is_recording: bool
    can_search: bool  # by words


class Group(msgspec.Struct, frozen=True):
    """Unknown sightings that look like one object. The id identifies this exact set."""

    id: str
    frames: int
    nearest: str | None
    suggestions: list[str]  # taught classes
    sightings: list[SightingInfo]
    guesses: list[str] = []  # names from the bundle's vocabulary, which are not classes
    views: list[str] = []  # some of them: the most typical, then each the least like those before


class Departure(msgspec.Struct, frozen=True):
    """Why a sighting does not wait in the inbox, and what it was answered or recognised as."""

    reason: Literal["answered", "dismissed", "recognised", "dropped"]
    role: Role | None = None
    label: str | None = None


class Unknowns(Message, frozen=True, tag="unknowns"):
    groups: list[Group]
    total: int  # the number of groups, including those beyond the limit
    evicted: int  # how many unlabelled sightings a full inbox has ever dropped
    left: dict[str, Departure] = {}  # for the sightings that the request names


class LessonInfo(msgspec.Struct, frozen=True):
    id: str
    time: float
    robot: str
    summary: str
    undone: bool
    undone_by: str | None
    can_undo: bool
    pictures: list[str]  # a few of the lesson's samples
    undoes: list[str] = []  # the lessons that an undo names


class History(Message, frozen=True, tag="history"):
    lessons: list[LessonInfo]
    robot: str  # this robot's name


class Images(Message, frozen=True, tag="images"):
    images: dict[str, bytes]


class LearnerStatus(Message, frozen=True, tag="status"):
    bundle: str
    model: str
    embedding_size: int
    head: str
    head_version: int
    threshold: float
    strictness: float
    expected_recognised: float | None  # recall on held-out sessions of the taught classes
    classes: int
    samples: int
    scene_samples: int
    unknowns: int
    evicted: int
    set_aside: int  # samples that have no embedding from this bundle
    robot: str
    fleet: FleetReport | None
    expected_false_names: float | None = None  # the fraction of a held-out class that gets a name
    better_model: str | None = None
    whole_frame: bool = True  # false if the state finds objects
    keep_days: float = 0.0  # the record's limits; it is off if either is 0
    keep_mb: float = 0.0


class ClassContents(msgspec.Struct, frozen=True):
    name: str
    role: Role | Literal["scene"]
    sightings: list[list[Id]]

    @property
    def samples(self) -> list[str]:
        return [sample for sighting in self.sightings for sample in sighting]


class SampleScene(msgspec.Struct, frozen=True):
    """A frame that shows a sample's object."""

    image: str  # an id for `images`; the objects of one frame share it
    box: Box  # in fractions


class Contents(Message, frozen=True, tag="contents"):
    classes: list[ClassContents]
    purged: list[str]  # samples
    copies: dict[str, str]  # maps another robot's sample id to our sample of the same picture
    scenes: dict[str, SampleScene] = {}  # by sample


class Shared(Message, frozen=True, tag="shared"):
    samples: list[SharedSample]


class Log(Message, frozen=True, tag="log"):
    lessons: list[bytes]
    position: int
    origin: str
    fingerprint: str
    with_images: bool  # whether this robot's pictures may be sent to a fleet


class Received(Message, frozen=True, tag="received"):
    refused: dict[str, str]  # the cause, by a sample's id or a lesson's place in the request
    wanted: list[str]  # samples that lessons refer to, and that have not arrived


class Versions(Message, frozen=True, tag="versions"):
    head_version: int
    inbox_version: str
    seen_version: str = ""


class SourceStatus(msgspec.Struct, frozen=True):
    heartbeat: Heartbeat
    latest: Prediction | None
    age_s: float | None


class Sources(Message, frozen=True, tag="sources"):
    sources: list[SourceStatus]


class Recording(Message, frozen=True, tag="recording"):
    clips: list[list[View]]
    id: str | None = None  # set if inference keeps the recording; `clips` is then empty
    previews: list[bytes] = []  # a few of its JPEGs


class Preview(Message, frozen=True, tag="preview"):
    """A source's latest picture. Before the first frame, only `region` is set."""

    region: tuple[float, float, float, float]
    image: bytes | None
    prediction: Prediction | None
    age_s: float | None
    zones: dict[str, tuple[float, float, float, float]] = {}  # each like `region`
    whole_frame: bool = True


class Picture(Message, frozen=True, tag="picture"):
    image: bytes  # a JPEG


class Added(Message, frozen=True, tag="added"):
    """The object is tracked as this sighting, from the frame of `captured_at` on."""

    sighting: str
    captured_at: float
