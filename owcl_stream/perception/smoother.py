"""A track's votes: the verdicts on its last frames, combined into one steady verdict."""

import math
from collections import defaultdict, deque

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.examples import Status
from owcl_stream.domain.tokens import Token
from owcl_stream.head.base import Head, Verdict, needs_a_label
from owcl_stream.perception.detections import Detection

_WINDOW = 9  # frames
_DECISIVE_RUN = 5  # this many equal verdicts in a row replace all earlier votes
_HYSTERESIS = 2.0  # a new answer needs this many times the votes of the current one

Answer = tuple[Status, str | None]


class VerdictSmoother:
    def __init__(self) -> None:
        self._answer: Answer = ("unknown", None)
        self._votes = deque[tuple[Answer, float]](maxlen=_WINDOW)
        self._views = deque[tuple[Floats, Token | None]](maxlen=_WINDOW)
        self._questions = deque[bool](maxlen=_WINDOW)
        self._head: Head | None = None

    @property
    def needs_a_label(self) -> bool:
        return needs_a_label(sum(self._questions), len(self._questions))

    def add(self, detection: Detection, head: Head) -> Answer:
        """Count this frame's verdict, and return the steady status and label."""
        if self._views and head is not self._head:  # a lesson also changes the past votes
            self._answer = ("unknown", None)
            self._votes.clear()
            self._questions.clear()
            distinct = {id(view[0]): view for view in self._views}  # a view may have voted often
            embeddings, tokens = zip(*distinct.values(), strict=True)
            verdicts = dict(zip(distinct, head.classify(np.stack(embeddings), tokens), strict=True))
            for embedding, _ in self._views:
                self._vote(verdicts[id(embedding)], head)
        self._head = head
        self._views.append((detection.embedding, detection.token))
        self._vote(detection.verdict, head)
        return self._answer

    def _vote(self, verdict: Verdict, head: Head) -> None:
        """A vote's weight is near 0 for a score at the threshold, and never over 1."""
        answer = (verdict.status, verdict.label)
        margin = abs(verdict.score - head.threshold) / head.scale
        self._votes.append((answer, math.tanh(margin / 2) + 1e-6))
        self._questions.append(verdict.is_question)
        run = list(self._votes)[-_DECISIVE_RUN:]
        if answer != self._answer and all(earlier == answer for earlier, _ in run):
            self._votes = deque(run, _WINDOW)
        totals = defaultdict[Answer, float](float)
        for vote, weight in self._votes:
            totals[vote] += weight * (_HYSTERESIS if vote == self._answer else 1)
        self._answer = max(totals, key=totals.__getitem__)
