"""The steady verdict: the evidence of a sighting's last frames, pooled."""

import math
from collections import defaultdict, deque

from owcl_stream.domain.examples import Status
from owcl_stream.head.base import Head, Verdict

FRAMES = 9  # that are pooled
_DECISIVE = 5  # frames in a row that agree outweigh all before them
_INERTIA = 2.0  # a rival needs this many times the evidence of the verdict that stands

Answer = tuple[Status, str | None]


class VerdictSmoother:
    def __init__(self) -> None:
        self.answer: Answer = ("unknown", None)
        self._votes: deque[tuple[Answer, float]] = deque(maxlen=FRAMES)

    def add(self, verdict: Verdict, head: Head) -> None:
        """A frame near the threshold has little say, and none has more than one vote."""
        answer = (verdict.status, verdict.label)
        margin = abs(verdict.score - head.threshold) / head.scale
        self._votes.append((answer, math.tanh(margin / 2) + 1e-6))
        run = list(self._votes)[-_DECISIVE:]
        if answer != self.answer and all(earlier == answer for earlier, _ in run):
            self._votes = deque(run, FRAMES)
        evidence = defaultdict[Answer, float](float)
        for vote, weight in self._votes:
            evidence[vote] += weight * (_INERTIA if vote == self.answer else 1)
        self.answer = max(evidence, key=evidence.__getitem__)
