"""A track's votes: the verdicts on its last frames, combined into one steady verdict."""

import math
from collections import Counter, defaultdict, deque

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.examples import Status
from owcl_stream.domain.tokens import Token
from owcl_stream.head.base import Head, Verdict, needs_a_label
from owcl_stream.perception.detections import Detection

_WINDOW = 9  # frames
_DECISIVE_RUN = 5  # this many equal verdicts in a row replace all earlier votes
_HYSTERESIS = 2.0  # a new answer needs this many times the votes of the current one
_MIN_NAMED = 0.2  # of its votes, for a whole track to count as named

Answer = tuple[Status, str | None]


class VerdictSmoother:
    def __init__(self) -> None:
        self._answer: Answer = ("unknown", None)
        self._votes = deque[tuple[Answer, float]](maxlen=_WINDOW)
        self._views = deque[tuple[Floats, Token | None]](maxlen=_WINDOW)
        self._questions = deque[bool](maxlen=_WINDOW)
        self._head: Head | None = None
        # Since the track began, or since a lesson last changed its answer:
        self._answers = Counter[Answer]()
        self._confidences = defaultdict[str | None, float](float)  # sums, by the nearest class

    @property
    def needs_a_label(self) -> bool:
        return needs_a_label(sum(self._questions), len(self._questions))

    def overall(self) -> tuple[Answer, float]:
        """The whole track's usual steady answer, and the mean confidence in its name.

        A name is preferred to no name, because a program may have acted on it.
        """
        votes, ranked = self._answers.total(), self._answers.most_common()
        for answer, count in ranked:
            if answer[1] and count >= _MIN_NAMED * votes:
                return answer, self._confidences[answer[1]] / votes
        return next((answer for answer, _ in ranked if not answer[1]), ("unknown", None)), 0.0

    def add(self, detection: Detection, head: Head) -> Answer:
        """Count this frame's verdict, and return the steady status and label."""
        if self._views and head is not self._head:  # a lesson also changes the past votes
            before, self._answer = self._answer, ("unknown", None)
            self._votes.clear()
            self._questions.clear()
            distinct = {id(view[0]): view for view in self._views}  # a view may have voted often
            embeddings, tokens = zip(*distinct.values(), strict=True)
            verdicts = dict(zip(distinct, head.classify(np.stack(embeddings), tokens), strict=True))
            for embedding, _ in self._views:
                self._vote(verdicts[id(embedding)], head)
            if self._answer != before:
                self._answers.clear()
                self._confidences.clear()
        self._head = head
        self._views.append((detection.embedding, detection.token))
        self._vote(detection.verdict, head)
        self._answers[self._answer] += 1
        self._confidences[detection.verdict.nearest] += detection.verdict.confidence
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
