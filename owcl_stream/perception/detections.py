"""The container that every stage of the perception pipeline reads and fills in."""

import time
from dataclasses import dataclass, field

import numpy as np

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.events import Prediction, Stamp
from owcl_stream.domain.examples import Status
from owcl_stream.head.base import Head, Verdict
from owcl_stream.perception.crops import WHOLE_FRAME, Region

_NO_VERDICT = Verdict("unknown", None, (), 0.0, False)


@dataclass
class Detection:
    """One object in a frame."""

    box: Region = WHOLE_FRAME
    crop: Image = field(default_factory=lambda: np.zeros((0, 0, 3), np.uint8))
    file: str | None = None
    picture_id: str | None = None  # set when teaching, so that a repeated image counts once
    embedding: Floats = field(default_factory=lambda: np.zeros(0))
    verdict: Verdict = _NO_VERDICT
    sighting: str = ""  # the id of its track
    steady: tuple[Status, str | None] = ("unknown", None)  # the smoothed status and label


@dataclass
class Detections:
    """The objects in one frame, the main object first. It is empty when the frame arrives."""

    source: str
    frame: int
    seconds: float  # on the source's clock
    file: str | None = None
    stamp: Stamp | None = None
    captured_at: float = field(default_factory=time.time)
    captured_monotonic: float = field(default_factory=time.monotonic)
    objects: list[Detection] = field(default_factory=list)
    is_reused: bool = False  # the scene is still, so the objects keep their last embeddings
    head: Head | None = None  # the head that gave the verdicts
    picture: Image | None = None  # the whole frame, for the console's preview

    def as_prediction(self, head: Head) -> Prediction:
        main = self.objects[0] if self.objects else Detection()
        sent_ns = self.stamp.time_ns if self.stamp else 0  # many ROS nodes leave it at 0
        return Prediction(
            source=self.source,
            frame=self.frame,
            label=main.verdict.label,
            unknown=main.verdict.status == "unknown",
            status=main.verdict.status,
            nearest=main.verdict.nearest,
            score=main.verdict.score,
            threshold=head.threshold,
            sighting=main.sighting,
            steady_status=main.steady[0],
            steady_label=main.steady[1],
            head_version=head.version,
            reused=self.is_reused,
            captured_at=sent_ns / 1e9 or self.captured_at,
            latency_ms=round((time.monotonic() - self.captured_monotonic) * 1000, 2),
            file=self.file,
            stamp=self.stamp,
            confidence=round(main.verdict.confidence, 4),
        )
