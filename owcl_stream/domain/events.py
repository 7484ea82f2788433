"""What inference publishes. `docs/protocol.md` describes every field."""

from typing import Literal

import msgspec

from owcl_stream.domain.examples import Status

PROTOCOL = 1
SourceState = Literal["starting", "running", "down", "ended"]


class Stamp(msgspec.Struct, frozen=True):
    """When and where a frame was taken, as its sender says."""

    time_ns: int  # since 1970, on the sender's clock
    frame_id: str = ""


class Message(msgspec.Struct, frozen=True, kw_only=True, tag_field="type"):
    protocol: int = PROTOCOL


class Prediction(Message, frozen=True, tag="prediction"):
    """The verdict on one region of one frame, and the steady verdict on its sighting."""

    source: str
    frame: int
    label: str | None
    unknown: bool
    status: Status
    nearest: str | None
    score: float
    threshold: float
    sighting: str
    steady_label: str | None
    steady_status: Status
    head_version: int
    reused: bool
    captured_at: float
    latency_ms: float
    file: str | None
    stamp: Stamp | None = None
    confidence: float = 0.0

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


Event = Prediction | Heartbeat
