"""What inference publishes. `docs/protocol.md` describes every field."""

from typing import Literal

import msgspec

from owcl_stream.domain.boxes import Box
from owcl_stream.domain.examples import Status

PROTOCOL = 1
SourceState = Literal["starting", "running", "down", "ended"]
FrameStatus = Literal["known", "unknown", "ignored", "empty"]


class Stamp(msgspec.Struct, frozen=True):
    """When and where a frame was taken, as its sender says."""

    time_ns: int  # since 1970, on the sender's clock
    frame_id: str = ""


class Message(msgspec.Struct, frozen=True, kw_only=True, tag_field="type"):
    protocol: int = PROTOCOL


class DetectedObject(msgspec.Struct, frozen=True):
    """One object in a frame: its verdict, and the steady verdict on its sighting."""

    box: Box
    label: str | None
    status: Status
    nearest: str | None
    score: float
    confidence: float
    sighting: str
    steady_label: str | None
    steady_status: Status
    zones: list[str] = []


class ObjectEvent(msgspec.Struct, frozen=True):
    """A lasting change of what is in view; see `presence`."""

    kind: Literal["appeared", "changed", "left"]  # a change is of the steady verdict or the zones
    object: DetectedObject
    previous: DetectedObject | None = None  # before a change


class Prediction(Message, frozen=True, tag="prediction"):
    """The objects in one frame. The verdict's own fields repeat those of the main object."""

    source: str
    frame: int
    label: str | None
    unknown: bool
    status: FrameStatus
    nearest: str | None
    score: float
    threshold: float
    sighting: str
    steady_label: str | None
    steady_status: FrameStatus
    head_version: int
    reused: bool
    captured_at: float
    latency_ms: float
    file: str | None
    stamp: Stamp | None = None
    confidence: float = 0.0
    width: int = 0
    height: int = 0
    position_s: float | None = None  # the frame's time within a recording
    objects: list[DetectedObject] = []  # the main one first; a user's own boxes keep their order
    omitted: int = 0  # further objects, as past the limit
    events: list[ObjectEvent] = []  # those that this frame confirms

    @property
    def published_at(self) -> float:
        return self.captured_at + self.latency_ms / 1000


class Heartbeat(Message, frozen=True, tag="heartbeat"):
    source: str
    state: SourceState
    frames: int
    reused: int
    dropped: int
    damaged: int
    fps: float
    stage_ms: dict[str, float]
    provider: str
    precision: str
    head_version: int
    error: str | None
    failed: bool = False  # it is not tried again
    dropped_sightings: int = 0  # unknown ones that the learner did not get
    unsaved: int = 0  # frames that are missing from the video of `--save`


Event = Prediction | Heartbeat
