"""Sightings: runs of frames that show the same thing, found from embeddings and time alone."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from owcl_stream.domain.arrays import Floats, Image, unit
from owcl_stream.domain.events import Prediction, Stamp
from owcl_stream.head.base import Head, Verdict, needs_a_label
from owcl_stream.perception.smoother import FRAMES, VerdictSmoother
from owcl_stream.protocol import requests
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.sources import images

MAX_VIEWS = 16
# Limits of likeness, where 1 is the same view and 0 an unrelated thing.
_SAME_AS_RECENT = 0.75  # to one of the last few frames
_SAME_AS_WHOLE = 0.7  # to the sighting's mean, so that a slow change cannot chain two things
_SAME_VIEW = 0.98
# Look-alikes are within those limits. They show as a step far longer than the sighting's last few.
_JUMP, _LEAST_JUMP = 1.7, 0.06
_LEAST_STEPS, _MOST_STEPS = 4, 8
_RECENT = 3  # frames
# A sighting ends when more frames than this are missed, in a gap that is kept between these.
_MAX_MISSED_FRAMES, _MIN_GAP_S, _MAX_GAP_S = 3, 2.0, 60.0
_REPORT_EVERY_S = 1.0


@dataclass(frozen=True)
class Shot:
    """A frame that has been cropped for the model."""

    number: int
    crop: Image
    seconds: float  # on its source's clock
    file: str | None = None
    stamp: Stamp | None = None
    is_reused: bool = False  # it is so like the last that the model saw, that it gets its verdict
    captured_at: float = field(default_factory=time.time)
    captured_monotonic: float = field(default_factory=time.monotonic)
    picture_id: str | None = None  # of a frame that may be given again, as a file's may


def as_view(shot: Shot, embedding: Floats) -> requests.View:
    return requests.View(embedding.tolist(), images.encode(shot.crop), shot.file, shot.picture_id)


class Views:
    """A few of the frames offered, as unlike one another as can be."""

    def __init__(self, bundle: Bundle, most: int) -> None:
        self._bundle, self._most = bundle, most
        self._kept: list[Callable[[], requests.View]] = []  # each is encoded once, if at all
        self._units = np.zeros((0, bundle.manifest.embedding_size), np.float32)
        self._cosines = np.zeros((0, 0))  # of each with those before it

    def offer(self, shot: Shot, embedding: Floats) -> None:
        cosines = self._units @ (new := unit(embedding))
        if self._kept and self._bundle.as_similarity(cosines).max() >= _SAME_VIEW:
            return
        self._kept.append(cache(partial(as_view, shot, embedding)))
        self._units = np.vstack([self._units, new])
        earlier, self._cosines = self._cosines, np.full((len(self._kept),) * 2, -np.inf)
        self._cosines[:-1, :-1], self._cosines[-1, :-1] = earlier, cosines
        if len(self._kept) > self._most:  # the later of the closest pair goes
            del self._kept[later := self._cosines.max(axis=1).argmax()]
            stay = np.arange(self._most + 1) != later
            self._units, self._cosines = self._units[stay], self._cosines[stay][:, stay]

    def encoded(self) -> list[requests.View]:
        return [view() for view in self._kept]


class Track:
    def __init__(self, bundle: Bundle, first: Shot) -> None:
        self.id = secrets.token_hex(6)
        self.first = self.last = first
        self.frames = 0
        self.views = Views(bundle, MAX_VIEWS)
        self.steady = VerdictSmoother()
        self.is_question = False
        self.reported_s: float | None = None
        self._bundle = bundle
        self._total = np.zeros(bundle.manifest.embedding_size)
        self._embeddings: deque[Floats] = deque(maxlen=FRAMES)
        self._verdicts: deque[Verdict] = deque(maxlen=FRAMES)
        self._steps: deque[float] = deque(maxlen=_MOST_STEPS)
        self._head: Head | None = None

    def step_to(self, shot: Shot, embedding: Floats) -> bool:
        """Take the step from the last few frames to this one, unless it shows another thing."""
        longest_step = 1 - _SAME_AS_RECENT
        if len(self._steps) >= _LEAST_STEPS:
            longest_step = min(longest_step, max(_JUMP * max(self._steps), _LEAST_JUMP))
        recent = np.stack(list(self._embeddings)[-_RECENT:])
        step = 1 - self._bundle.similarity(recent, embedding).max()
        if (
            step <= longest_step
            and self._bundle.similarity(self._total, embedding) >= _SAME_AS_WHOLE
        ):
            self._steps.append(step)
            return True
        return False

    def add(self, shot: Shot, embedding: Floats, verdict: Verdict, head: Head) -> None:
        if self._embeddings and head is not self._head:  # a lesson changes the past votes too
            self._verdicts = deque(head.classify(np.stack(self._embeddings)), FRAMES)
            self.steady = VerdictSmoother()
            for earlier in self._verdicts:
                self.steady.add(earlier, head)
        self._head, self.last = head, shot
        self.frames += 1
        self._total += unit(embedding)
        self._embeddings.append(embedding)
        self._verdicts.append(verdict)
        self.views.offer(shot, embedding)
        self.steady.add(verdict, head)
        questions = sum(one.is_question for one in self._verdicts)
        self.is_question = needs_a_label(questions, len(self._verdicts))


class Tracker:
    """Follows one source from sighting to sighting."""

    def __init__(self, source: str, bundle: Bundle) -> None:
        self.source = source
        self._bundle = bundle
        self._sighting: Track | None = None
        self._reports: deque[tuple[Track, bool]] = deque(maxlen=2)  # of one frame, at most
        self._intervals_s: deque[float] = deque(maxlen=_RECENT)  # between the last few frames

    def predict(self, shot: Shot, embedding: Floats, verdict: Verdict, head: Head) -> Prediction:
        if self._sighting and (
            self._is_after_a_gap(shot, self._sighting.last)
            or not self._sighting.step_to(shot, embedding)
        ):
            self.end_sighting()
        sighting = self._sighting = self._sighting or Track(self._bundle, shot)
        sighting.add(shot, embedding, verdict, head)
        since = sighting.reported_s
        if sighting.is_question and (since is None or shot.seconds - since >= _REPORT_EVERY_S):
            sighting.reported_s = shot.seconds
            self._reports.append((sighting, False))
        sent_ns = shot.stamp.time_ns if shot.stamp else 0  # many ROS nodes leave it at 0
        return Prediction(
            source=self.source,
            frame=shot.number,
            label=verdict.label,
            unknown=verdict.status == "unknown",
            status=verdict.status,
            nearest=verdict.nearest,
            score=verdict.score,
            threshold=head.threshold,
            sighting=sighting.id,
            steady_status=sighting.steady.answer[0],
            steady_label=sighting.steady.answer[1],
            head_version=head.version,
            reused=shot.is_reused,
            captured_at=sent_ns / 1e9 or shot.captured_at,
            latency_ms=round((time.monotonic() - shot.captured_monotonic) * 1000, 2),
            file=shot.file,
            stamp=shot.stamp,
        )

    def _is_after_a_gap(self, shot: Shot, last: Shot) -> bool:
        """Frames are missed at the pace at which they have been coming, however slow that is."""
        gap_s = abs(shot.seconds - last.seconds)
        usual_s = max(self._intervals_s, default=gap_s)
        self._intervals_s.append(gap_s)
        return gap_s > min(max(_MIN_GAP_S, (_MAX_MISSED_FRAMES + 1) * usual_s), _MAX_GAP_S)

    def end_sighting(self) -> Iterator[requests.Sighting]:
        if self._sighting and self._sighting.reported_s is not None:
            self._reports.append((self._sighting, True))
        self._sighting = None
        return self.reports()

    def reports(self) -> Iterator[requests.Sighting]:
        """The unknown sightings that have begun, grown or ended with the last frame."""
        while self._reports:
            sighting, ended = self._reports.popleft()
            lasted_s = sighting.last.captured_monotonic - sighting.first.captured_monotonic
            yield requests.Sighting(
                id=sighting.id,
                source=self.source,
                first_frame=sighting.first.number,
                last_frame=sighting.last.number,
                frames=sighting.frames,
                first_seen=sighting.last.captured_at - lasted_s,  # the clock may have been set
                last_seen=sighting.last.captured_at,
                ended=ended,
                views=sighting.views.encoded(),
            )
