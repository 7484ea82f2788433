"""The learner's side of a fleet: giving out its lessons and samples, and receiving others'."""

import hashlib
import logging
import time
from collections.abc import Callable

from msgspec.structs import replace

from owcl_stream.domain import lessons
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import Lesson, PurgeAction
from owcl_stream.domain.words import count
from owcl_stream.protocol import records, replies, requests
from owcl_stream.protocol.sockets import Pending
from owcl_stream.services.learner import purge
from owcl_stream.services.learner.batches import EmbeddedBatch
from owcl_stream.services.learner.inbox import Inbox
from owcl_stream.services.learner.learner import Learner
from owcl_stream.storage.state import State

_LOG_PAGE = 1000  # lessons
_REPORT_LASTS_S = 15

log = logging.getLogger(__name__)


class Replication:
    def __init__(self, state: State, learner: Learner, inbox: Inbox) -> None:
        self._state = state
        self._learner, self._store, self._inbox = learner, learner.store, inbox
        self._report: requests.FleetReport | None = None
        self._reported_at = 0.0

    @property
    def report(self) -> requests.FleetReport | None:
        if self._report and time.monotonic() - self._reported_at >= _REPORT_LASTS_S:
            return replace(self._report, error="the fleet process is silent")
        return self._report

    def log(self, request: requests.GetLog) -> replies.Log:
        if request.fleet:
            self._report, self._reported_at = request.fleet, time.monotonic()
        known = (label_state := self._learner.label_state).by_id

        def to_fleet_id(id: str) -> str:
            return _fleet_id(known[id]) if id in known else id

        position, found = request.after, list[bytes]()
        while not found and (rows := self._store.lessons_after(position, _LOG_PAGE)):
            shared = (known[id] for _, id in rows if not label_state.is_local(known[id]))
            found = [records.encode(_with_ids(lesson, to_fleet_id)) for lesson in shared]
            position = rows[-1][0]
        setup = self._learner.setup
        return replies.Log(
            found, position, setup.origin, setup.manifest.fingerprint, setup.fleet_images
        )

    def wait_for_log(self, request: requests.GetLog) -> Pending:
        """A deferred reply, which is ready when there is a new lesson or the wait has ended."""
        deadline = time.monotonic() + request.wait_s
        reply, seen = self.log(request), self._learner.label_state

        def finish() -> replies.Log | None:
            nonlocal reply, seen
            if not reply.lessons and self._learner.label_state is not seen:
                reply, seen = self.log(replace(request, fleet=None)), self._learner.label_state
            return reply if reply.lessons or time.monotonic() >= deadline else None

        return finish

    def samples(self, request: requests.GetSamples) -> replies.Shared:
        fingerprint = self._learner.setup.manifest.fingerprint
        found = (self._store.shared(id, fingerprint, request.as_taught) for id in request.samples)
        samples = list(filter(None, found))
        if not request.with_images:
            samples = [replace(sample, image=None) for sample in samples]
        return replies.Shared(samples)

    def without_stored_samples(self, request: requests.ToLearner) -> requests.ToLearner:
        """The request without the samples that are stored already, which need no embedding."""
        if not isinstance(request, requests.Receive):
            return request
        news = [sample for sample in request.samples if not self._store.is_embedded(sample.id)]
        return replace(request, samples=news)

    def receive(self, request: requests.Receive, embedded: EmbeddedBatch) -> replies.Received:
        before, refused = self._learner.label_state, dict(embedded.refused)
        new = self._new_lessons(request.lessons, refused)
        purged = {id for lesson in new for id in lesson.purged}
        if purged:
            purged &= LabelState([*before.log, *new]).erased  # not taught again
        if purged:
            self._purge(purged, new, embedded)
        else:
            self._learner.learn(new, embedded.shared.values())
        known = self._learner.label_state
        unusable = {
            id for id in known.set_aside - before.set_aside if self._store.has_other_embedding(id)
        }
        if unusable:
            log.warning(
                "%s came from another bundle with no image, and cannot count here; `owcl import` "
                "a file with the images, or `owcl migrate` to that bundle",
                count(len(unusable), "sample"),
            )
        asked = () if request.samples else known.set_aside
        return replies.Received(
            refused, [id for id in asked if not self._store.has_other_embedding(id)]
        )

    def _purge(self, samples: set[str], new: list[Lesson], embedded: EmbeddedBatch) -> None:
        """Apply another robot's purge, and add one for related samples that only this robot has."""
        learner = self._learner
        erasure = purge.plan(samples, learner, self._inbox)
        taught = {id for lesson in new for id in lesson.taught}
        if more := [id for id in erasure.samples if id not in samples and id not in taught]:
            own = learner.new_lesson(requests.new_id(), PurgeAction(more), purge.summary(len(more)))
            new = [*new, own]
        purged = purge.Purged.read(erasure, None, self._state, learner)
        purge.commit(erasure, new, learner, self._inbox, embedded.shared.values())
        for place in purge.clear_elsewhere(self._state, purged)[1]:
            log.warning("a purge came from the fleet, but %s", place)

    def _new_lessons(self, given: list[bytes], refused: dict[str, str]) -> list[Lesson]:
        known, found = self._learner.label_state, []
        own_ids = {_fleet_id(lesson): lesson.id for lesson in known.log} if given else {}
        for number, data in enumerate(given):
            try:
                lesson = records.decode(data, Lesson)
            except OwclError as error:
                refused[str(number)] = str(error)
            else:
                found.append(_with_ids(lesson, lambda id: own_ids.get(id, id)))
        return [lesson for lesson in found if lesson.id not in known.by_id]


def _fleet_id(lesson: Lesson) -> str:
    """A lesson's id in the fleet. One that a client chose, such as `mug-1`, may not be unique."""
    if records.LESSON_ID.fullmatch(lesson.id):
        return lesson.id
    return hashlib.sha256(f"{lesson.origin} {lesson.time!r} {lesson.id}".encode()).hexdigest()[:32]


def _with_ids(lesson: Lesson, new: Callable[[str], str]) -> Lesson:
    action = lesson.action
    if isinstance(action, lessons.UndoAction):
        action = lessons.UndoAction(new(action.lesson), list(map(new, action.others)))
    part_of = lesson.part_of and new(lesson.part_of)
    return replace(lesson, id=new(lesson.id), action=action, part_of=part_of)
