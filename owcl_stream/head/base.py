"""The base class. A head is immutable and versioned, and turns embeddings into verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from numbers import Real
from typing import ClassVar, Literal, TypeVar

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.examples import Role, Status
from owcl_stream.domain.tokens import Token
from owcl_stream.head.context import Context
from owcl_stream.head.words import WordClassifier

Kind = Literal["weighed", "checked", "published", "pro-kt"]
DEFAULT_STRICTNESS = 0.5
_CLOSEST = 3  # classes that a verdict lists
_SAME_VIEW = 0.97  # the similarity to a sample at which the context cannot take a name away
_BACKGROUND_REACH = 1.2  # over 1, as painting an object out leaves traces
_BOX_ODDS = 0.7  # a box is named from a probability of a third, as F1 peaks below a half
_NO_WEIGHTS = np.zeros((0, 0))

AnyHead = TypeVar("AnyHead", bound="Head")


@dataclass(frozen=True)
class Verdict:
    status: Status
    label: str | None  # None unless known
    closest: tuple[str, ...]  # a few named classes, the nearest first
    score: float
    is_question: bool  # unknown but not marked as such, or named with little confidence
    confidence: float = 0.0  # the probability that the nearest class is the right name

    @property
    def nearest(self) -> str | None:
        return self.closest[0] if self.closest else None


def needs_a_label(questions: int, views: int) -> bool:
    """Whether to ask about a sighting: if over a fifth of its views are questions.

    If a majority were required, a look-alike of a taught object would never be asked about, because
    it is mistaken for that object from most sides.
    """
    return 5 * questions > views


@dataclass(frozen=True, eq=False, kw_only=True)
class Head:
    """The base class, and also the head with no classes. `kinds.py` lists the subclasses."""

    kind: ClassVar[Kind] = "weighed"
    scale: ClassVar[float] = 1.0  # the change in score that is about one unit of log odds
    doubt: ClassVar[float] = 0.0  # a name that scores less far above the threshold is a question

    version: int = 0
    names: tuple[str, ...] = ()  # (K,) empty for the ignored and the marked-unknown class
    roles: tuple[Role, ...] = ()
    threshold: float = 1.0
    strictness: float = DEFAULT_STRICTNESS  # already applied to the threshold
    weights: Floats = field(default_factory=lambda: _NO_WEIGHTS)  # (M, K)
    words: WordClassifier | None = None  # for the classes that are described
    context: Context | None = None

    def classify(self, embeddings: Floats, tokens: Sequence[Token | None] = ()) -> list[Verdict]:
        """`tokens` are the finder's, for the embeddings that are of its boxes."""
        return self.refine(self.classify_by_pictures(embeddings), embeddings, tokens)

    def refine(
        self, verdicts: list[Verdict], embeddings: Floats, tokens: Sequence[Token | None] = ()
    ) -> list[Verdict]:
        """The regression's verdicts, with the context and the descriptions applied."""
        if self.context:
            rows = zip_longest(verdicts, embeddings, tokens)
            verdicts = [self._in_context(self.context, *row) for row in rows]
        return self._with_words(verdicts, embeddings)

    def classify_by_pictures(self, embeddings: Floats) -> list[Verdict]:
        return [Verdict("unknown", None, (), 0.0, True)] * len(embeddings)

    def at(self: AnyHead, strictness: float | None) -> AnyHead:
        """The same head, with its threshold moved to this strictness."""
        if strictness is None:
            return self
        shift = log_odds(strictness) - log_odds(self.strictness) if self.names or self.words else 0
        return replace(self, threshold=self.threshold + self.scale * shift, strictness=strictness)

    def _with_words(self, verdicts: list[Verdict], embeddings: Floats) -> list[Verdict]:
        """Let a description judge what the pictures leave unknown, if it is more confident."""
        if not self.words:
            return verdicts
        verdicts = list(verdicts)
        for index, (name, odds) in enumerate(self.words.classify(embeddings)):
            old = verdicts[index]
            is_open = old.status == "unknown" and old.is_question
            if is_open and probability(odds) >= old.confidence:
                closest = tuple(dict.fromkeys([name, *old.closest]))[:_CLOSEST]
                verdicts[index] = self._verdict("named", closest, self.score_at(odds), doubt=0)
        return verdicts

    def score_at(self, odds: float) -> float:
        """The score that corresponds to these log odds of a right name."""
        return self.threshold + self.scale * (odds - log_odds(self.strictness))

    def odds_of(self, score: float) -> float:
        return (score - self.score_at(0)) / self.scale

    def _in_context(
        self, context: Context, verdict: Verdict, embedding: Floats, token: Token | None
    ) -> Verdict:
        if not (verdict.nearest and verdict.confidence):  # it is nearest to no named class
            return verdict
        column = self.names.index(verdict.nearest)
        own, backgrounds = similarities = context.similarities(embedding, column)
        if verdict.label and own >= _SAME_VIEW:
            return verdict
        odds = self.odds_of(verdict.score)
        if token and (terms := context.terms(token, column, odds, similarities)) is not None:
            odds = float(terms @ context.coefficients)
            score = self.score_at(odds + _BOX_ODDS)
            judged = self._verdict("named", verdict.closest, score, doubt=0)
            return replace(judged, confidence=probability(odds))
        if len(backgrounds) and 1 - backgrounds[-1] < _BACKGROUND_REACH * (1 - own):
            score = min(verdict.score, self.threshold - self.scale)
            return self._verdict("named", verdict.closest, score, self.doubt)
        return verdict

    def _verdicts(self, outputs: Floats, scores: Floats) -> list[Verdict]:
        """Verdicts from the output for each class (N, K), and the score of the best one (N,)."""
        named = np.flatnonzero([role == "named" for role in self.roles])
        ranks = named[np.argsort(-outputs[:, named], axis=1, kind="stable")[:, :_CLOSEST]]
        return [
            self._verdict(self.roles[best], tuple(self.names[at] for at in rank), score, self.doubt)
            for best, rank, score in zip(outputs.argmax(1), ranks, scores.tolist(), strict=True)
        ]

    def _verdict(self, role: Role, closest: tuple[str, ...], score: float, doubt: float) -> Verdict:
        confidence = probability(self.odds_of(score)) if role == "named" else 0.0
        if score < self.threshold:
            return Verdict("unknown", None, closest, score, True, confidence)
        if role == "unknown":  # mirrored, so that every unknown lies below the threshold
            return Verdict("unknown", None, closest, 2 * self.threshold - score, False)
        if role == "ignored":
            return Verdict("ignored", None, closest, score, False)
        is_doubtful = score < self.threshold + doubt
        return Verdict("known", closest[0], closest, score, is_doubtful, confidence)


def check_strictness(strictness: float | None) -> float | None:
    if strictness is not None and not (isinstance(strictness, Real) and 0 <= strictness <= 1):
        raise OwclError(f"{strictness!r} is not a valid strictness", "give a number from 0 to 1")
    return None if strictness is None else float(strictness)


def log_odds(chance: float) -> float:
    chance = min(max(chance, 1e-12), 1 - 1e-12)
    return math.log(chance / (1 - chance))


def probability(odds: float) -> float:
    """The inverse of `log_odds`. Importing SciPy's would delay the first prediction."""
    return math.exp(-np.logaddexp(0, -odds))
