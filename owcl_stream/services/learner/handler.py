"""The learner's reply to each request, whether it comes over a socket or from a command."""

import dataclasses
import hashlib
import itertools
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import asdict, replace

from owcl_stream.domain import lessons
from owcl_stream.domain.errors import DiskFull, OwclError
from owcl_stream.domain.events import Message
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import (
    RESERVED,
    Action,
    Lesson,
    Sample,
    as_background,
    is_background,
)
from owcl_stream.domain.words import count
from owcl_stream.protocol import codec, replies, requests, sockets
from owcl_stream.runtime.bundle import DEFAULT_MODEL, PAPER_MODEL
from owcl_stream.runtime.selection import Device
from owcl_stream.services.learner import (
    backgrounds,
    batches,
    intents,
    listings,
    purge,
    record_review,
    restoring,
    teaching,
)
from owcl_stream.services.learner.batches import EmbeddedBatch, Embedder
from owcl_stream.services.learner.inbox import Inbox
from owcl_stream.services.learner.learner import Learner
from owcl_stream.services.learner.record import SightingRecord
from owcl_stream.services.learner.record_choices import (
    INFERENCE_TIMEOUT_S,
    ChosenSightings,
    SightingChooser,
)
from owcl_stream.services.learner.replication import Replication
from owcl_stream.storage import receipts, record_answers, sample_scenes
from owcl_stream.storage.receipts import BatchOutcome
from owcl_stream.storage.state import State

_STILL_IN_THE_STORE = (
    "another program, such as a backup, is reading {}, which keeps the pictures until it has "
    "finished; they go when the state is next used, and that program's copy has them"
)


class RequestHandler:
    def __init__(self, state: State, device: Device = "auto") -> None:
        self._state, self.learner = state, Learner(state)
        self.inbox = Inbox(self.learner)
        self.record = SightingRecord(self.learner)
        self._chooser = SightingChooser(state, self.learner, self.inbox, self.record)
        self.replication = Replication(state, self.learner, self.inbox)
        self.embedder = Embedder(self.learner.setup.bundle, device, self.learner.setup.mode)
        # Whole frames whose backgrounds are yet to be learnt, with the id of their lesson.
        self.unpainted = deque[tuple[str, list[Sample]]]()

    def answer(self, request: requests.ToLearner, embedded: EmbeddedBatch | None = None) -> Message:
        """`embedded` holds the request's images, if they have been embedded already."""
        self.learner.catch_up()
        self.learner.setup.check_bundle(self.embedder.bundle)
        self.inbox.catch_up()
        known = self.learner.label_state
        match request:
            case requests.LessonRequest() if lesson := known.by_id.get(request.id):
                if lesson.digest != digest(request):
                    raise OwclError(
                        f"another lesson has the id {request.id}", "choose a new id", "conflict"
                    )
                return self._answer_again(lesson)
            case requests.Batch():
                return self._teach(request, embedded or self.embedder.embed(request))
            case requests.Describe():
                return self._describe(request, embedded or self.embedder.embed(request))
            case requests.Purge():
                return self._purge(request)
            case requests.Dismiss():
                return self._dismiss(request)
            case requests.LessonRequest():
                return self._correct(request)
            case requests.ListUnknowns():
                return self.inbox.listing(request.limit, request.sightings)
            case requests.ListClasses():
                return listings.classes(self.learner, self.record.namings.precision())
            case requests.ListSeen():
                return self.record.listing(
                    request, (embedded or self.embedder.embed(request)).words
                )
            case requests.ListToReview():
                return record_review.listing(request.limit, self.learner, self.record)
            case requests.ListSamples():
                return listings.samples(request, self.learner)
            case requests.Review():
                return next(filter(None, listings.review(request.label, self.learner)))
            case requests.FindSimilar():
                return listings.similar(request.to, self.learner)
            case requests.GetImages():
                return self._images(request.samples)
            case requests.ListLessons():
                return listings.history(known, self.learner.setup)
            case requests.GetStatus():
                return self._status(request.strictness)
            case requests.GetVersions():
                versions = self.learner.head.version, self.inbox.version, self.record.version
                return replies.Versions(*versions)
            case requests.GetContents():
                return listings.contents(known, self.learner.store)
            case requests.GetSamples():
                return self.replication.samples(request)
            case requests.GetLog():
                return self.replication.log(request)
            case requests.Receive():
                return self.replication.receive(request, embedded or self.embedder.embed(request))

    def is_retry(self, request: requests.ToLearner) -> bool:
        """Whether a lesson with this request's id is stored, so that nothing need be embedded."""
        stored = self.learner.label_state.by_id
        return isinstance(request, requests.LessonRequest) and request.id in stored

    def learn_backgrounds(self, whole: str, found: list[Sample]) -> None:
        """Add backgrounds to a lesson, unless some of it has been purged in the meantime."""
        self.learner.catch_up()
        known = self.learner.label_state
        taught = (sample for part in known.taught_by(whole) for sample in part.samples)
        if found and known.erased.isdisjoint(taught):
            part = self.learner.new_lesson(requests.new_id(), backgrounds.action(found), "")
            self.learner.learn([replace(part, part_of=whole)], found)

    def put(self, sighting: requests.Sighting) -> None:
        """Take a report from inference."""
        self.record.put(sighting)
        if sighting.needs_a_label:
            self.inbox.put(sighting)

    def _images(self, ids: list[str]) -> replies.Images:
        store, found = self.learner.store, {}
        for id in ids:
            if sample := store.sample(id):
                image = sample.image
            else:
                image = self.inbox.store.scene(id) or sample_scenes.image(store, id)
            if image:
                found[id] = image
        if others := [id for id in ids if id not in found]:
            found |= self.record.images(others)
        return replies.Images(found)

    def _answer_again(self, lesson: Lesson) -> Message:
        if isinstance(lesson.action, lessons.PurgeAction):
            _, unreached = purge.clear_elsewhere(self._state, purge.Purged(lesson.action.samples))
            return self._purge_receipt(lesson, unreached)
        receipt = self._receipt(lesson)
        if isinstance(receipt, replies.Dismissed):
            return receipt
        return replace(receipt, **asdict(receipts.get(self.learner.store, lesson.id)))

    def _teach(self, request: requests.Batch, embedded: EmbeddedBatch) -> Message:
        learner, known = self.learner, self.learner.label_state
        self._check_can_learn()
        chosen = self._chooser.choose(request)
        sent = [*embedded.clips, *chosen.from_record.values()]
        if request.recording:
            control, get = self._state.address("control"), requests.GetRecording(request.recording)
            recording = sockets.ask(control, get, replies.Recording, INFERENCE_TIMEOUT_S)
            sent += recording.clips
        embedded = dataclasses.replace(embedded, clips=sent)  # a retry may share the original
        clips = teaching.clips_of(request, embedded, chosen.from_inbox, learner, self.inbox)
        class_id, name = intents.class_taught(request, known)
        batch = teaching.identify(request, class_id, clips, learner)
        action = lessons.TeachAction(class_id, name, batch.sightings)
        lesson = self._lesson(request, action, intents.describe_teaching([action]))
        lesson = replace(lesson, part_of=intents.whole_of(request, known))
        samples, named = [sample for clip in clips for sample in clip], set(action.samples)
        parts = list(teaching.corrections(action, samples, learner) if request.correct else ())
        if others := self._backgrounds(request, embedded, samples):
            parts.append(backgrounds.action(others))
        answered = ChosenSightings([], {}) if isinstance(request, requests.Adapt) else chosen
        answers = self._chooser.answers(answered, lesson.id, named)
        objects = teaching.taken(request, embedded, learner)
        outcome = BatchOutcome(embedded.skipped, objects, batch.copies)
        listed = [] if request.more else self.inbox.last_listed()

        def write_the_rest() -> None:
            self._chooser.store(lesson.id, answered, answers)
            views = itertools.chain(*request.clips, *sent)
            for sample, scene, box in teaching.scenes(
                views, chosen.from_inbox, learner, self.inbox
            ):
                if action.name and sample in named:
                    sample_scenes.add(learner.store, sample, scene, box)
            learner.store.add_copies(batch.originals)
            receipts.put(learner.store, lesson.id, outcome)

        learner.learn(
            [lesson, *_parts(lesson, ((lesson.whole, part) for part in parts))],
            [*(sample for sample in samples if sample.id in named), *others],
            write_the_rest,
            defer_fit=request.more,
        )
        if learner.setup.mode == "padded" and learner.bundle.finder and action.name:
            self.unpainted.append((lesson.whole, backgrounds.to_paint(samples)))
        if cleared := self.inbox.cleared(listed, samples):
            outcome = replace(outcome, cleared=cleared)
            with suppress(DiskFull), learner.store.transaction():  # the lesson is committed
                receipts.put(learner.store, lesson.id, outcome)
        return replace(self._receipt(lesson), **asdict(outcome))

    def _backgrounds(
        self, request: requests.Batch, embedded: EmbeddedBatch, taught: list[Sample]
    ) -> list[Sample]:
        if not isinstance(request, requests.Teach):
            return []
        if views := [*request.backgrounds, *embedded.backgrounds]:
            return list(map(as_background, batches.samples(views, self.learner.setup)))
        return backgrounds.from_inbox(taught, self.inbox.sightings(), self.learner)

    def _describe(self, request: requests.Describe, embedded: EmbeddedBatch) -> Message:
        self._check_can_learn()
        known, samples = self.learner.label_state, embedded.samples
        first, *others = actions = [
            lessons.TeachAction(*intents.class_for(name, known), [[sample.id]])
            for name, sample in zip(batches.descriptions(request), samples, strict=True)
        ]
        lesson = self._lesson(request, first, intents.describe_teaching(actions))
        self.learner.learn([lesson, *_parts(lesson, ((lesson.id, a) for a in others))], samples)
        return replace(self._receipt(lesson), samples=len(samples))

    def _check_can_learn(self) -> None:
        if self.learner.setup.head == "pro-kt":
            hint = "start again with --head weighed"
            raise OwclError("the pro-kt head does not learn", hint, "conflict")

    def _dismiss(self, request: requests.Dismiss) -> Message:
        chosen = self._chooser.choose(request)
        if not (
            ids := [*(choice.sighting.id for choice in chosen.from_inbox), *chosen.from_record]
        ):
            raise OwclError("name the groups or sightings to dismiss", "see `owcl unknowns`")
        summary = f"dismissed {count(len(ids), 'sighting')}"
        lesson = self._lesson(request, lessons.DismissAction(ids), summary)
        answers = self._chooser.answers(chosen, lesson.id, set())
        self.learner.learn([lesson], (), lambda: self._chooser.store(lesson.id, chosen, answers))
        return self._receipt(lesson)

    def _correct(self, request: requests.LessonRequest) -> Message:
        known = self.learner.label_state
        lesson = self._lesson(request, *intents.correct(request, known, self.learner.setup.origin))
        parts = []
        if isinstance(lesson.action, lessons.UndoAction):
            after = LabelState([*known.log, lesson], known.set_aside)
            parts = _parts(lesson, restoring.repeats(lesson, known, after))
            if not parts and not self._changes_anything(after):
                lesson = replace(lesson, summary=f"{lesson.summary}, which changed nothing")
        self.learner.learn([lesson, *parts])
        return self._receipt(lesson)

    def _changes_anything(self, after: LabelState) -> bool:
        known = self.learner.label_state
        answers = [answer.lesson for own in self.inbox.store.answers().values() for answer in own]
        answers += (answer.lesson for answer in record_answers.read(self.learner.store))
        return after.contents() != known.contents() or any(
            known.is_in_effect(lesson := known.by_id[id]) != after.is_in_effect(lesson)
            for id in answers
        )

    def _purge(self, request: requests.Purge) -> Message:
        samples = intents.purge(request, self.learner.label_state)
        for sample in request.samples:
            if not self.learner.store.sample(sample):
                raise OwclError(f"there is no sample {sample}", "see `owcl samples`", "not_found")
        erasure, unreached = purge.plan(samples, self.learner, self.inbox), None
        erased, others = len(erasure.samples), sum(map(is_background, erasure.samples))
        if not erased:  # a replaced state may still hold the class
            erased, unreached = purge.clear_elsewhere(self._state, purge.Purged([], request.label))
            if not erased:
                cause, hint = f"no samples are kept under {request.label!r}", "; ".join(unreached)
                raise OwclError(cause, hint or "see `owcl classes`", "not_found")
        lesson = self._lesson(
            request, lessons.PurgeAction(erasure.samples), purge.summary(erased - others, others)
        )
        purged = purge.Purged.read(erasure, request.label, self._state, self.learner)
        purge.commit(erasure, [lesson], self.learner, self.inbox)
        if unreached is None:
            _, unreached = purge.clear_elsewhere(self._state, purged)
        return self._purge_receipt(lesson, unreached)

    def _purge_receipt(self, lesson: Lesson, unreached: list[str]) -> Message:
        if not self.learner.is_log_clear:
            unreached = [_STILL_IN_THE_STORE.format(self._state.store), *unreached]
        receipt = self._receipt(lesson)
        summary = receipt.summary + "".join(f"; but {place}" for place in unreached)
        return replace(receipt, summary=summary, unreached=unreached)

    def _lesson(self, request: requests.LessonRequest, action: Action, summary: str) -> Lesson:
        return self.learner.new_lesson(request.id, action, summary, digest(request))

    def _receipt(self, lesson: Lesson) -> replies.Learned | replies.Dismissed:
        known, version = self.learner.label_state, self.learner.setup.head_version
        if isinstance(lesson.action, lessons.DismissAction):
            dismissed = len(lesson.action.sightings)
            return replies.Dismissed(dismissed, lesson.id, version, lesson.summary)
        taken = [
            replies.SamplesTaken(RESERVED.get(id, "named"), t.name or None, t.samples, t.emptied)
            for id, t in known.taken_by(lesson)
        ]
        samples = len(set(getattr(lesson.action, "samples", ())))
        summary = lesson.summary + intents.describe_effects(lesson, known)
        return replies.Learned(lesson.id, version, samples, summary, taken=taken)

    def _status(self, strictness: float | None) -> replies.LearnerStatus:
        setup, head = self.learner.setup, self.learner.head.at(strictness)
        classes = listings.classes(self.learner, {}).classes
        recall, false_names = self.learner.expected(strictness)
        is_former_default = setup.manifest.origin == PAPER_MODEL and not setup.manifest.tuning
        return replies.LearnerStatus(
            bundle=setup.bundle_folder,
            model=setup.manifest.origin,
            embedding_size=setup.manifest.embedding_size,
            head=setup.head,
            head_version=head.version,
            threshold=head.threshold,
            strictness=head.strictness,
            expected_recognised=recall,
            classes=len(classes),
            samples=sum(info.samples for info in classes),
            scene_samples=len(self.learner.label_state.scene_views()),
            unknowns=len(self.inbox.waiting()),
            evicted=self.inbox.store.evicted(),
            set_aside=len(self.learner.label_state.set_aside),
            robot=setup.robot,
            fleet=self.replication.report,
            expected_false_names=false_names,
            better_model=DEFAULT_MODEL if is_former_default else None,
            whole_frame=setup.mode != "objects",
            keep_days=setup.keep_days,
            keep_mb=setup.keep_mb,
        )


def _parts(first: Lesson, actions: Iterable[tuple[str, Action]]) -> list[Lesson]:
    """Lessons that directly follow `first`. Each action is a part of the lesson with that id."""
    return [
        replace(first, id=requests.new_id(), counter=counter, action=action, part_of=whole)
        for counter, (whole, action) in enumerate(actions, first.counter + 1)
    ]


def digest(request: requests.Request) -> str:
    return hashlib.sha256(codec.encode(request)).hexdigest()[:16]
