"""The learner: it commits each lesson to the store, and publishes the new head."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import cast

import msgspec

from owcl_stream.domain.errors import DiskFull, OwclError
from owcl_stream.domain.examples import Examples
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import NO_EMBEDDING, RESERVED, Action, Lesson, PurgeAction, Sample
from owcl_stream.domain.tokens import Token
from owcl_stream.head import context, kinds, ridge_head, statistics, words
from owcl_stream.head.base import Head
from owcl_stream.head.neighbours import Sketches
from owcl_stream.head.review import HeldOutScores, Reviewer, fraction_accepted
from owcl_stream.head.ridge_head import RidgeHead
from owcl_stream.head.statistics import Statistics
from owcl_stream.head.weighed import WeighedHead
from owcl_stream.runtime import shipped
from owcl_stream.runtime.bundle import CLASSIFIER, Bundle
from owcl_stream.services.learner.sample_cache import SampleCache
from owcl_stream.storage import head_file
from owcl_stream.storage.record_store import RecordStore
from owcl_stream.storage.state import State
from owcl_stream.storage.store import Setup, Store, required_setup

_MAX_FIT_DELAY_S = 30  # after a part of a lesson, if the next part does not come


class Learner:
    """The store, the labels and the head, kept consistent. The caller holds the store's lock."""

    def __init__(self, state: State) -> None:
        self.setup, self.store = required_setup(state.store), Store(state.store)
        self.store.upgrade()
        self.record = RecordStore(state)
        self.label_state = LabelState([])
        self.head = self._weighed = Head(version=-1)
        self._bundle = self.setup.bundle
        self._held_out: tuple[int, list[HeldOutScores]] = -1, []  # with its version
        self.statistics, self.sketches = Statistics(), Sketches(self.store.embeddings)
        self.is_log_clear = False  # whether SQLite's write-ahead log is free of purged samples
        self._head_path = state.head
        self._head_mark: head_file.Mark | None = None
        self._version = -1  # of the labels; the head is older while a lesson's parts arrive
        self._fit_at = 0.0
        self._erased: set[str] = set()  # at the last fit
        self._context_samples = SampleCache(self.store.embeddings, self.tokens)
        self.catch_up()

    def catch_up(self) -> None:
        """Reload if another program has written the store, and do any deferred work."""
        self.setup = self.store.setup() or self.setup
        if self._version != self.setup.head_version:
            self.label_state = LabelState(self.store.lessons(), self.store.set_aside())
            self._version, self._fit_at = self.setup.head_version, 0.0
            mark, head = head_file.mark(self._head_path), head_file.read(self._head_path)
            if head and head.version == self._version:
                self.head, self._head_mark = head, mark
        self.maintain()

    def maintain(self) -> None:
        """Clear the write-ahead log, fit a head that is overdue, and repair the head's file."""
        with suppress(DiskFull):
            self.is_log_clear = self.is_log_clear or self.store.truncate_log()
        if self.head.version != self._version and time.monotonic() >= self._fit_at:
            self.head, self._head_mark = self._fit(self.label_state, self.setup), None
        if self._head_mark != head_file.mark(self._head_path):
            head_file.write(self._head_path, self.head)
            self._head_mark = head_file.mark(self._head_path)

    def compact(self) -> None:
        """Shorten the factor's update between lessons, so that none has to write the whole head."""
        if self.head.version == self._version and self.statistics.compact():
            self.head, self._head_mark = self._fit(self.label_state, self.setup), None
            self.maintain()

    def warm_up(self) -> None:
        """Build the statistics now, so that the first lesson is as quick as the rest."""
        if self.setup.head in ("weighed", "checked"):
            statistics.prepare(self.setup.manifest.embedding_size)
            self._fit(self.label_state, self.setup)

    @property
    def bundle(self) -> Bundle:
        """The state's bundle. The same object is kept, as it caches its vocabulary."""
        if self._bundle != self.setup.bundle:
            self._bundle = self.setup.bundle
        return self._bundle

    def token(self, blob: bytes | None) -> Token | None:
        finder = self.setup.manifest.finder
        return Token.unpack(blob, finder.token_size or 0) if finder else None

    def tokens(self, samples: Sequence[str]) -> list[Token | None]:
        """The finder's tokens of samples, or of views in the inbox."""
        return [self.token(self.store.token(id)) for id in samples]

    def reviewer(self) -> Reviewer:
        return Reviewer(self._weighed_head(), self.store.embeddings, self.bundle.profile)

    def expected(self, strictness: float | None) -> tuple[float | None, float | None]:
        """The recall and the rate of false names on held-out sessions, if they can be estimated."""
        known, head = self.label_state, self.head.at(strictness)
        if not isinstance(head, WeighedHead) or head.version != self._version:
            return None, None
        if self._held_out[0] != self._version:
            named = (known.sessions(id) for id in known.names if id not in RESERVED)
            scores = self.reviewer().all_scores([own for own in named if own.samples])
            self._held_out = self._version, scores
        classes = self._held_out[1]
        recall = fraction_accepted((scores.own for scores in classes), head.threshold)
        return recall, fraction_accepted((scores.as_unknown for scores in classes), head.threshold)

    def _weighed_head(self) -> WeighedHead:
        """The head, or a weighed one for the same lessons, to review a class with."""
        for head in (self.head, self._weighed):
            if isinstance(head, WeighedHead) and head.version == self._version:
                return head
        self._weighed = self._fit(
            self.label_state, msgspec.structs.replace(self.setup, head="weighed")
        )
        return cast(WeighedHead, self._weighed)

    def with_samples(self, head: Head, classes: list[Examples]) -> Head:
        profile, mode = self.bundle.profile, self.setup.mode
        return ridge_head.with_samples(head, classes, self.sketches, profile, mode)

    def new_lesson(self, id: str, action: Action, summary: str, digest: str = "") -> Lesson:
        """Create a lesson of this robot with the current time, without storing it."""
        origin, robot = self.setup.origin, self.setup.robot
        counter = self.label_state.next_counter()
        return Lesson(id, origin, counter, time.time(), action, summary, None, digest, robot)

    def learn(
        self,
        lessons: Iterable[Lesson],
        samples: Iterable[Sample] = (),
        also_write: Callable[[], None] = lambda: None,
        defer_fit: bool = False,
    ) -> None:
        """Commit lessons and samples. They may come in any order, and more than once.

        `also_write` is called within the same transaction.
        """
        before, store = self.label_state, self.store
        new = list(
            {lesson.id: lesson for lesson in lessons if lesson.id not in before.by_id}.values()
        )
        named = {id for lesson in new for id in lesson.taught}
        given = [
            sample for sample in samples if sample.id in named or sample.id not in before.erased
        ]
        setup = msgspec.structs.replace(self.setup, head_version=self.setup.head_version + 1)
        head = self.head
        # A lesson is not kept unless its head can be fitted, and has room on the disk.
        with ExitStack() as after_commit, store.transaction():
            store.add(new, given)
            found = before.set_aside.intersection(
                sample.id for sample in given if len(sample.embedding)
            )
            if not (new or found):
                return
            missing = {id for id in named if not store.is_embedded(id)}
            store.add([], (Sample(NO_EMBEDDING, stored_as=id) for id in missing))
            label_state = LabelState([*before.log, *new], before.set_aside - found | missing)
            store.erase(erased := label_state.erased - (before.erased - named))
            self.sketches.remove(erased)
            also_write()
            store.set_setup(setup)
            if not defer_fit:
                renamed = self._renamed(label_state, setup)
                head = renamed or self._fit(label_state, setup)
                change = "names" if renamed else self._change(head)
                after_commit.enter_context(head_file.writing(self._head_path, head, change))
        self.label_state, self.setup, self._version = label_state, setup, setup.head_version
        self._fit_at = time.monotonic() + _MAX_FIT_DELAY_S
        if not defer_fit:
            self.head, self._head_mark = head, head_file.mark(self._head_path)
        if any(isinstance(lesson.action, PurgeAction) for lesson in new):
            self.is_log_clear = False
            with suppress(DiskFull):  # the purge is committed, and `maintain` tries again
                self.is_log_clear = store.truncate_log(may_wait=True)

    def _change(self, head: Head) -> head_file.Change:
        is_stored = self._head_mark == head_file.mark(self._head_path)
        if is_stored and isinstance(head, RidgeHead) and isinstance(self.head, RidgeHead):
            return "all_but_the_factor" if head.factor is self.head.factor else "all"
        return "all"

    def _renamed(self, after: LabelState, setup: Setup) -> Head | None:
        """The head for these labels, if only class names differ from the present head."""
        before = self.label_state
        if (
            self.head.version != self._version
            or self._head_mark != head_file.mark(self._head_path)
            or (before.members, before.scene) != (after.members, after.scene)
            or before.erased != after.erased
            or setup.head == "pro-kt"
            or self.head.words
            or (setup.head == "published" and before.newest_task() != after.newest_task())
        ):
            return None
        names = {name: after.names[id] for id, name in before.names.items()}
        renamed = tuple(names[name] for name in self.head.names)
        return replace(self.head, version=setup.head_version, names=renamed)

    def _fit(self, label_state: LabelState, setup: Setup) -> Head:
        if label_state.erased != self._erased:
            self.statistics.drop_factors()
            self._context_samples.clear()
            self._erased = label_state.erased
        if setup.head == "pro-kt":
            head = own_classifier(setup.bundle)
        else:
            lookup, profile = self.store.embeddings, self.bundle.profile
            head = kinds.fit(setup.head, label_state, lookup, self.statistics, profile)
            head = self._with_descriptions(head, label_state.descriptions())
        classes = label_state.classes()
        head = self.with_samples(head, classes)
        head = replace(
            head, version=setup.head_version, context=self._context(head, classes, label_state)
        )
        return head.at(setup.strictness)

    def _context(
        self, head: Head, classes: list[Examples], known: LabelState
    ) -> context.Context | None:
        backgrounds = known.backgrounds()
        if self.setup.head == "pro-kt" or not (self.bundle.finder or backgrounds):
            return None
        named = (examples for examples in classes if examples.role == "named")
        columns = {name: column for column, name in enumerate(head.names)}
        return context.fit(
            {columns[examples.name]: examples for examples in named},
            backgrounds,
            self._context_samples.embeddings,
            self._context_samples.tokens,
            shipped.box_coefficients(),
            self.setup.manifest.unrelated_cosine,
            are_painted=self.setup.mode != "objects",
        )

    def _with_descriptions(self, head: Head, names: dict[str, str]) -> Head:
        coefficients = self.bundle.settings.words
        if not (names and coefficients and self.bundle.manifest.text):
            return head
        embeddings = self.store.embeddings(list(names))
        classifier = words.fit([*names.values()], embeddings, self.bundle.vocabulary, coefficients)
        return replace(head, words=classifier, threshold=head.threshold if head.names else 0.0)


def fit_head(state: State) -> None:
    """Bring a state's head and its file up to date. The caller holds the store's lock."""
    Learner(state).store.close()


def own_classifier(bundle: Bundle) -> Head:
    if not bundle.manifest.has_classifier:
        raise OwclError(
            f"{bundle.folder} has no pro-kt head",
            "choose another --head, or name a bundle from `owcl finetune --method pro-kt` "
            "with --model",
            "conflict",
        )
    if not (head := head_file.read(path := bundle.folder / CLASSIFIER)):
        raise OwclError(f"{path} is missing or damaged", "copy the bundle again", "damaged")
    return head
