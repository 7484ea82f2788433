"""The one way that knowledge changes: a lesson is committed, and a head is published."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace

import msgspec

from owcl_stream.domain.errors import DiskFull, OwclError
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import (
    NO_EMBEDDING,
    Action,
    Lesson,
    PurgeAction,
    Sample,
    TeachAction,
)
from owcl_stream.head import checked, published, weighed
from owcl_stream.head.base import Head
from owcl_stream.head.neighbours import Sketches
from owcl_stream.head.statistics import Statistics
from owcl_stream.runtime.bundle import CLASSIFIER, Bundle
from owcl_stream.storage import head_file
from owcl_stream.storage.state import State
from owcl_stream.storage.store import Setup, Store, read_setup

_MAX_FIT_DELAY_S = 30  # after a part of a lesson whose next part does not come


class Learner:
    """Whoever calls its methods holds the store's lock."""

    def __init__(self, state: State) -> None:
        setup = read_setup(state.store)
        if not setup:
            raise OwclError(
                f"{state.store} is empty", "teach first, or restore it from a backup", "damaged"
            )
        self.setup, self.store = setup, Store(state.store)
        self.store.upgrade()
        self.label_state = LabelState([])
        self.head = self._weighed = Head(version=-1)
        self.statistics, self.sketches = Statistics(checked.WIDTH), Sketches(self.store.embeddings)
        self.is_log_clear = False  # of purged samples; a purge may have been cut short
        self._head_path = state.head
        self._head_mark: head_file.Mark | None = None
        self._version = -1  # of the knowledge, which the head lags while a lesson's parts come
        self._fit_at = 0.0
        self.catch_up()

    def catch_up(self) -> None:
        """Take in what others wrote while they had the lock, and do what has been put off."""
        self.setup = self.store.setup() or self.setup
        if self._version != self.setup.head_version:
            self.label_state = LabelState(self.store.lessons(), self.store.set_aside())
            self._version, self._fit_at = self.setup.head_version, 0.0
            mark, head = head_file.mark(self._head_path), head_file.read(self._head_path)
            if head and head.version == self._version:
                self.head, self._head_mark = head, mark
        self.maintain()

    def maintain(self) -> None:
        """Clear the log after a purge, fit a head that is overdue, and repair the head's file."""
        with suppress(DiskFull):
            self.is_log_clear = self.is_log_clear or self.store.truncate_log()
        if self.head.version != self._version and time.monotonic() >= self._fit_at:
            self.head, self._head_mark = self._fit(self.label_state, self.setup), None
        if self._head_mark != head_file.mark(self._head_path):
            head_file.write(self._head_path, self.head)
            self._head_mark = head_file.mark(self._head_path)

    def warm_up(self) -> None:
        """Build the statistics now, so that the first lesson is as quick as the rest."""
        if self.setup.head in ("weighed", "checked"):
            checked.prepare(self.setup.manifest.embedding_size)
            self._fit(self.label_state, self.setup)

    def weighed_head(self) -> Head:
        """The head, or the weighed one for the same lessons, which classes are reviewed by."""
        if (self.head.kind, self.head.version) == ("weighed", self._version):
            return self.head
        if self._weighed.version != self._version:
            as_weighed = msgspec.structs.replace(self.setup, head="weighed")
            self._weighed = self._fit(self.label_state, as_weighed)
        return self._weighed

    def new_lesson(self, id: str, action: Action, summary: str, digest: str = "") -> Lesson:
        """One that is given here and now. It is not yet learnt."""
        counter, origin, robot = (
            self.label_state.next_counter(),
            self.setup.origin,
            self.setup.robot,
        )
        return Lesson(id, origin, counter, time.time(), action, summary, None, digest, robot)

    def learn(
        self,
        lessons: Iterable[Lesson],
        samples: Iterable[Sample] = (),
        also_write: Callable[[], None] = lambda: None,
        defer_fit: bool = False,
    ) -> None:
        """Lessons and samples may come in any order, and more than once.

        What `also_write` writes is committed with them, or not at all.
        """
        before, store = self.label_state, self.store
        new = list({one.id: one for one in lessons if one.id not in before.by_id}.values())
        named = {
            id for one in new if isinstance(one.action, TeachAction) for id in one.action.samples
        }
        given = [one for one in samples if one.id in named or one.id not in before.erased]
        setup = msgspec.structs.replace(self.setup, head_version=self.setup.head_version + 1)
        head = self.head
        # A lesson is not kept unless its head can be fitted, and has room on the disk.
        with ExitStack() as after_commit, store.transaction():
            store.add(new, given)
            found = before.set_aside.intersection(one.id for one in given if len(one.embedding))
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
                after_commit.enter_context(head_file.writing(self._head_path, head, bool(renamed)))
        self.label_state, self.setup, self._version = label_state, setup, setup.head_version
        self._fit_at = time.monotonic() + _MAX_FIT_DELAY_S
        if not defer_fit:
            self.head, self._head_mark = head, head_file.mark(self._head_path)
        if any(isinstance(lesson.action, PurgeAction) for lesson in new):
            self.is_log_clear = False
            with suppress(DiskFull):  # the purge is committed, and `maintain` tries again
                self.is_log_clear = store.truncate_log(may_wait=True)

    def _renamed(self, after: LabelState, setup: Setup) -> Head | None:
        """The head for this knowledge, if it differs from the present one by names at most."""
        before = self.label_state
        if (
            self.head.version != self._version
            or self._head_mark != head_file.mark(self._head_path)
            or (before.members, before.scene) != (after.members, after.scene)
            or setup.head == "pro-kt"
            or (setup.head == "published" and before.newest_task() != after.newest_task())
        ):
            return None
        names = {name: after.names[id] for id, name in before.names.items()}
        renamed = tuple(names[name] for name in self.head.names)
        return replace(self.head, version=setup.head_version, names=renamed)

    def _fit(self, label_state: LabelState, setup: Setup) -> Head:
        classes, lookup = label_state.classes(), self.store.embeddings
        match setup.head:
            case "weighed":
                head = weighed.fit(classes, lookup, self.statistics, label_state.scene)
            case "checked":
                head = checked.fit(classes, lookup, self.statistics)
            case "published":
                head = published.fit(classes, lookup, label_state.newest_task())
            case "pro-kt":
                head = own_classifier(setup.bundle)
        head = head.with_samples(classes, self.sketches, setup.manifest.unrelated_cosine)
        return replace(head, version=setup.head_version).at(setup.strictness)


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
