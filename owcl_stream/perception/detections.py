"""The container that every stage of the perception pipeline reads and fills in."""

import time
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.events import DetectedObject, Prediction, Stamp
from owcl_stream.domain.examples import Status
from owcl_stream.domain.tokens import Token
from owcl_stream.head.base import Head, Verdict

# How much a frame of objects may take from earlier frames: `docs/objects.md` compares them.
Pace = Literal["live", "video", "full"]

_NO_VERDICT = Verdict("unknown", None, (), 0.0, False)
_NO_BOX: Box = (0, 0, 0, 0)


@dataclass(eq=False)
class Detection:
    """One object in a frame."""

    box: Box = _NO_BOX
    crop: Image = field(default_factory=lambda: np.zeros((0, 0, 3), np.uint8))  # a square
    file: str | None = None
    picture_id: str | None = None  # set when teaching, so that a repeated image counts once
    embedding: Floats = field(default_factory=lambda: np.zeros(0))
    token: Token | None = None
    verdict: Verdict = _NO_VERDICT
    sighting: str = ""  # the id of its track
    steady: tuple[Status, str | None] = ("unknown", None)  # the smoothed status and label

    def as_object(self, zones: dict[str, Box]) -> DetectedObject:
        """It is in each zone that holds the centre of its box."""
        x, y = (self.box[0] + self.box[2]) / 2, (self.box[1] + self.box[3]) / 2
        return DetectedObject(
            box=self.box,
            label=self.verdict.label,
            status=self.verdict.status,
            nearest=self.verdict.nearest,
            score=self.verdict.score,
            confidence=round(self.verdict.confidence, 4),
            sighting=self.sighting,
            steady_status=self.steady[0],
            steady_label=self.steady[1],
            zones=[name for name, z in zones.items() if z[0] <= x < z[2] and z[1] <= y < z[3]],
        )


@dataclass
class Detections:
    """The objects in one frame. It is empty when the frame arrives."""

    source: str
    frame: int
    seconds: float  # on the source's clock
    file: str | None = None
    stamp: Stamp | None = None
    position_s: float | None = None
    pace: Pace = "full"
    is_photo: bool = False
    boxes: list[Box] | None = None  # a user's own, in place of the finder's
    captured_at: float = field(default_factory=time.time)
    captured_monotonic: float = field(default_factory=time.monotonic)
    picture: Image | None = None  # the frame; once it is cropped, it may be scaled down
    width: int = 0
    height: int = 0
    region: Box = _NO_BOX
    zones: dict[str, Box] = field(default_factory=dict)
    has_objects: bool = False  # false if the region is judged as a whole
    objects: list[Detection] = field(default_factory=list)
    main: int = 0  # the main object is the first, except among a user's own boxes
    omitted: int = 0  # objects that are past the limit, not yet classified, or outside the region
    is_reused: bool = False  # no model has run, so the objects keep their last embeddings
    head: Head | None = None  # the head that gave the verdicts

    def as_prediction(self, head: Head) -> Prediction:
        objects = [detection.as_object(self.zones) for detection in self.objects]
        main = objects[self.main] if objects else Detection().as_object({})
        sent_ns = self.stamp.time_ns if self.stamp else 0  # many ROS nodes leave it at 0
        return Prediction(
            source=self.source,
            frame=self.frame,
            label=main.label,
            unknown=bool(objects) and main.status == "unknown",
            status=main.status if objects else "empty",
            nearest=main.nearest,
            score=main.score,
            threshold=head.threshold,
            sighting=main.sighting,
            steady_status=main.steady_status if objects else "empty",
            steady_label=main.steady_label,
            head_version=head.version,
            reused=self.is_reused,
            captured_at=sent_ns / 1e9 or self.captured_at,
            latency_ms=round((time.monotonic() - self.captured_monotonic) * 1000, 2),
            file=self.file,
            stamp=self.stamp,
            confidence=main.confidence,
            width=self.width,
            height=self.height,
            position_s=self.position_s,
            objects=objects,
            omitted=self.omitted,
        )
