"""The learner's answer to each request, whether it comes over a socket or from a verb."""

import hashlib
import time
from collections.abc import Iterable

from natsort import natsorted

from owcl_stream.backbone.session import Device
from owcl_stream.errors import OwclError
from owcl_stream.learner import batches, intents, lessons
from owcl_stream.learner.batches import Embedded, Embedder
from owcl_stream.learner.inbox import Inbox
from owcl_stream.learner.intents import Intent
from owcl_stream.learner.lessons import RESERVED, Lesson, Sample
from owcl_stream.learner.memory import Memory
from owcl_stream.state import State
from owcl_stream.wire import codec, labels, replies, requests
from owcl_stream.wire.events import Message
from owcl_stream.words import count


class Desk:
    def __init__(self, state: State, device: Device = "auto") -> None:
        self.memory = Memory(state)
        self.inbox = Inbox(self.memory)
        self.embedder = Embedder(self.memory.setup.bundle, device)

    def answer(self, request: requests.ToLearner, embedded: Embedded | None = None) -> Message:
        """`embedded` holds the request's images, if they have been embedded already."""
        self.memory.catch_up()
        known = self.memory.knowledge
        match request:
            case requests.LessonRequest() if request.id in known.by_id:
                if known.by_id[request.id].digest != _digest(request):
                    raise OwclError(f"another lesson has the id {request.id}; choose a new id")
                return self._receipt(known.by_id[request.id], embedded.skipped if embedded else ())
            case requests.Batch():
                return self._teach(request, embedded or self.embedder.embed(request.images))
            case requests.Purge():
                return self._purge(request)
            case requests.LessonRequest():
                intent = intents.correct(request, known, self.memory.setup.origin)
                return self._receipt(self._learn(request, intent))
            case requests.Dismiss():
                return replies.Dismissed(self.inbox.dismiss(request.sightings))
            case requests.ListUnknowns():
                return replies.Unknowns(self.inbox.groups())
            case requests.ListClasses():
                return replies.Classes(self._classes())
            case requests.ListSamples():
                members = known.members[intents.existing(request.label, known)]
                return replies.Samples(
                    [replies.SampleInfo(s.id, s.file, bool(s.image)) for s in self._read(members)]
                )
            case requests.GetImages():
                return replies.Images(
                    {s.id: s.image for s in self._read(request.samples) if s.image}
                )
            case requests.ListLessons():
                return self._history()
            case requests.GetStatus():
                return self._status()

    def _teach(self, request: requests.Batch, embedded: Embedded) -> replies.Learned:
        known, setup = self.memory.knowledge, self.memory.setup
        sent = [*request.clips, *([requests.View(row)] for row in request.embeddings)]
        clips = [
            *self.inbox.clips(request.sightings),
            *(batches.samples(views, setup) for views in sent if views),
            *([sample] for sample in embedded.samples),
        ]
        if not clips:
            raise OwclError(next(iter(embedded.skipped), "give images, sightings or embeddings"))
        intent = intents.teach(request, [[sample.id for sample in clip] for clip in clips], known)
        samples = [sample for clip in clips for sample in clip]
        lesson = self._learn(request, intent, samples, intents.whole_of(request, known))
        return self._receipt(lesson, embedded.skipped)

    def _purge(self, request: requests.Purge) -> replies.Learned:
        known = self.memory.knowledge
        samples = intents.purge(request, known)
        for sample in request.samples:
            if not self.memory.store.sample(sample):
                raise OwclError(f"there is no sample {sample}; see `owcl samples`")
        self.inbox.erase(
            set(samples), known.names.get(known.class_named(request.label or "") or "")
        )
        summary = f"erased {count(len(samples), 'sample')} for good"
        lesson = self._learn(request, Intent(lessons.Purge(samples), summary))
        self.memory.store.scrub()
        return self._receipt(lesson)

    def _learn(
        self,
        request: requests.LessonRequest,
        intent: Intent,
        samples: Iterable[Sample] = (),
        part_of: str | None = None,
    ) -> Lesson:
        log, origin = self.memory.knowledge.log, self.memory.setup.origin
        counter = log[-1].counter + 1 if log else 1
        lesson = Lesson(
            request.id,
            origin,
            counter,
            time.time(),
            intent.action,
            intent.summary,
            part_of,
            _digest(request),
        )
        self.memory.learn(lesson, samples)
        return lesson

    def _receipt(self, lesson: Lesson, skipped: Iterable[str] = ()) -> replies.Learned:
        samples = len(set(getattr(lesson.action, "samples", ())))
        return replies.Learned(
            lesson.id, self.memory.head.version, samples, lesson.summary, list(skipped)
        )

    def _read(self, samples: Iterable[str]) -> Iterable[Sample]:
        return filter(None, map(self.memory.store.sample, samples))

    def _classes(self) -> list[replies.ClassInfo]:
        known = self.memory.knowledge
        named = (known.examples(id) for id in known.names if id not in RESERVED)
        return [
            replies.ClassInfo(one.name, len(one.samples), len(one.sightings))
            for one in natsorted(named, key=lambda one: labels.key(one.name))
        ]

    def _history(self) -> replies.History:
        known = self.memory.knowledge
        return replies.History(
            [
                replies.LessonInfo(
                    one.id, one.time, intents.describe(one, known), not known.stands(one)
                )
                for one in known.log
                if not one.part_of
            ]
        )

    def _status(self) -> replies.LearnerStatus:
        setup, head, classes = self.memory.setup, self.memory.head, self._classes()
        return replies.LearnerStatus(
            bundle=setup.bundle_folder,
            model=setup.manifest.origin,
            embedding_size=setup.manifest.embedding_size,
            head=setup.head,
            head_version=head.version,
            threshold=head.threshold,
            classes=len(classes),
            samples=sum(one.samples for one in classes),
            unknowns=len(self.inbox.groups()),
        )


def _digest(request: requests.LessonRequest) -> str:
    return hashlib.sha256(codec.encode(request)).hexdigest()[:16]
