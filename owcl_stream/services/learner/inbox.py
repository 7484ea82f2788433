"""The inbox: the unknown sightings, and the groups in which they wait for a label."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.examples import Examples, subsample
from owcl_stream.domain.lessons import Sample
from owcl_stream.domain.words import count
from owcl_stream.head import scene
from owcl_stream.protocol import replies, requests
from owcl_stream.protocol.replies import SightingInfo
from owcl_stream.services.learner import batches, clearing, eviction
from owcl_stream.services.learner.grouping import Grouping, group_id
from owcl_stream.services.learner.learner import Learner
from owcl_stream.services.learner.scorer import InboxEntry, InboxScorer
from owcl_stream.storage.inbox_store import Answer, InboxStore

_BACKLOG = 16  # sightings that may stay unscored until a listing is requested
_MAX_EXCESS = 200  # sightings over the limit, while a new head scores the inbox
_WARN_EVERY_S = 3600

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """The views of one sighting that an answer is for, and those that it leaves out."""

    sighting: SightingInfo
    views: list[str]
    left_out: list[str]


class Inbox:
    """An answered sighting is kept but not listed, so that it waits again after an undo."""

    def __init__(self, learner: Learner) -> None:
        self.store = InboxStore(learner.store)
        self.version = ""  # changes whenever the listing may have
        self._learner = learner
        self._scorer, self._grouping = InboxScorer(learner), Grouping(learner)
        self._outside_writes: int | None = None
        self._waiting: list[list[InboxEntry]] | None = None
        self._last_groups: list[list[InboxEntry]] = []  # they may be out of date
        self._warn_at = 0.0

    def catch_up(self) -> None:
        """Reload the inbox after a new lesson, or after another program has written the store."""
        learner, scorer = self._learner, self._scorer
        outside_writes = learner.store.outside_writes()
        is_current = scorer.head is learner.head and scorer.label_state is learner.label_state
        if outside_writes != self._outside_writes or not is_current:
            scorer.load(self.store.sightings(), self.store.answers())
            self._outside_writes = outside_writes
            self._changed()

    def work_ahead(self) -> bool:
        """Score a batch of sightings ahead of the next listing. Returns whether any were scored."""
        self.catch_up()
        self.store.save(only_due=True)
        if len(self._scorer.unsettled) <= _BACKLOG:
            return False
        self._scorer.step()
        if len(self._scorer.unsettled) <= _BACKLOG:
            self.waiting()
        return True

    def put(self, sighting: requests.Sighting) -> None:
        self.catch_up()
        earlier = self._scorer.entries.get(sighting.id)
        if not sighting.views or (earlier and not earlier.sighting.views):  # it has been purged
            return
        views = {view.id: view for view in batches.samples(sighting.views, self._learner.setup)}
        ids = list(dict.fromkeys([*(earlier.left_out if earlier else ()), *views]))
        fields = {name: getattr(sighting, name) for name in SightingInfo.__struct_fields__}
        has_scene = earlier and sighting.scene and self.store.has_scene(sighting.id)
        box = (
            earlier.sighting.box if earlier and (has_scene or not sighting.scene) else sighting.box
        )
        self.store.put(info := SightingInfo(**{**fields, "views": ids, "box": box}), views)
        if sighting.scene and not has_scene:
            self.store.put_scene(info, sighting.scene)
        self._scorer.put(info, earlier)
        self._changed()
        slack = _MAX_EXCESS if len(self._scorer.unsettled) > _BACKLOG else 0
        if len(self._scorer.entries) > eviction.MAX_SIGHTINGS + slack:
            self._evict()

    def sightings(self) -> list[SightingInfo]:
        return [entry.sighting for entry in self._scorer.entries.values()]

    def waiting(self) -> list[list[InboxEntry]]:
        """The groups that wait for a label, the most often seen first."""
        if self._waiting is None:
            self._evict()
            self._waiting = self._last_groups = self._groups()
        return self._waiting

    def listing(self, limit: int | None, asked: Iterable[str] = ()) -> replies.Unknowns:
        """`asked` names sightings, for each of which the reply says why it has left, if it has."""
        groups = [self._grouping.listed(own) for own in self.waiting()[:limit]]
        self.store.remember_groups({g.id: [each.id for each in g.sightings] for g in groups})
        entries, known = self._scorer.entries, self._learner.label_state
        left = {id: why for id in asked if (why := clearing.departure(entries.get(id), known))}
        return replies.Unknowns(groups, len(self.waiting()), self.store.evicted(), left)

    def last_listed(self) -> list[list[InboxEntry]]:
        """The groups that wait, without scoring a large inbox anew."""
        is_small = len(self._scorer.entries) <= clearing.BLOCK
        return self.waiting() if is_small else self._last_groups

    def cleared(
        self, listed: list[list[InboxEntry]], taught: list[Sample]
    ) -> list[replies.Cleared]:
        """Which of these groups' sightings the head recognises, now that it has these samples."""
        self.catch_up()
        found = clearing.cleared(listed, taught, self._scorer, self._grouping)
        gone = {id for each in found for id in each.sightings}
        left = ([e for e in group if e.sighting.id not in gone] for group in self._last_groups)
        self._last_groups = list(filter(None, left))
        return found

    def holds(self, id: str, even_dismissed: bool) -> bool:
        """Whether this is the id of a group, or of a sighting whose views are stored."""
        if entry := self._scorer.entries.get(id):
            is_cleared = entry.is_dismissed and not entry.left_out
            return bool(entry.sighting.views) and (even_dismissed or not is_cleared)
        return self.store.group(id) is not None

    def choose(self, request: requests.Batch | requests.Dismiss) -> list[Choice]:
        """The views that a request answers. It is refused if they have been answered already."""
        is_dismissal, known = isinstance(request, requests.Dismiss), self._learner.label_state
        for view in request.views or ():
            if view in known.owners:
                raise already_answered(known.name_of(view) or known.owners[view])
        entries = self._resolve(request.sightings, refuse_stale=is_dismissal)
        self._scorer.settle(entries)
        chosen, choices = set(request.views or ()), []
        for entry in entries:
            if entry.is_dismissed and not entry.waits:
                raise OwclError(
                    "that has been dismissed already", "see `owcl history`", "already_answered"
                )
            if is_dismissal and entry.answers and not entry.waits:
                raise already_answered(self._name_given(entry))
            views, left_out = entry.listed if entry.waits else entry.sighting.views, []
            if request.views is not None:
                if request.split is None or entry.sighting.id in request.split:
                    left_out = [view for view in entry.listed if view not in chosen]
                views = [view for view in entry.sighting.views if view in chosen]
            choices.append(Choice(entry.sighting, views, left_out))
        return choices

    def record(self, lesson: str, choices: Iterable[Choice]) -> None:
        """Store which sightings a lesson answers. Call it within the lesson's transaction."""
        for choice in choices:
            self.store.add_answer(choice.sighting, Answer(lesson, choice.left_out))

    def scene(self) -> list[list[Sample]]:
        """Views of all but the dismissed sightings, as many as an adaptation uses."""
        entries = self._scorer.entries.values()
        sightings = tuple(
            tuple(entry.sighting.views) for entry in entries if not entry.is_dismissed
        )
        cut = subsample(Examples("", "unknown", sightings), scene.MAX_SAMPLES)
        views = sorted(set(cut.samples))
        if len(views) < scene.MIN_SAMPLES:
            raise OwclError(
                f"the inbox holds {count(len(views), 'view')}, and adapting takes "
                f"{scene.MIN_SAMPLES}",
                "let the camera see more things, or give it images",
            )
        return [[view] for view in map(self._learner.store.sample, views) if view]

    def _groups(self) -> list[list[InboxEntry]]:
        return self._grouping.gather(
            [entry for entry in self._scorer.entries.values() if entry.waits]
        )

    def _evict(self) -> None:
        """Score every sighting, and evict those that there is no room for."""
        scorer = self._scorer
        scorer.settle(entries := list(scorer.entries.values()))
        if not (evicted := eviction.evictions(entries, scorer.label_state, cache(self._groups))):
            return
        ids, unanswered = [entry.sighting.id for entry in evicted], sum(c.waits for c in evicted)
        with self._learner.store.transaction():
            self.store.delete(ids, unanswered)
        self.store.release(ids)
        for id in ids:
            scorer.remove(id)
        self._changed()
        if unanswered and time.monotonic() >= self._warn_at:
            self._warn_at = time.monotonic() + _WARN_EVERY_S
            dropped = count(self.store.evicted(), "unanswered sighting")
            log.warning("the inbox is full, and has dropped %s; answer some of the rest", dropped)

    def _changed(self) -> None:
        self.version = requests.new_id()[:12]
        self._waiting = None

    def _resolve(self, ids: Iterable[str], refuse_stale: bool) -> list[InboxEntry]:
        entries, found = self._scorer.entries, dict[str, InboxEntry]()
        for id in ids:
            members = self.store.group(id) or [id]
            held = [
                entries[each]
                for each in members
                if each in entries and entries[each].sighting.views
            ]
            if not held:
                cause = f"the inbox has no group or sighting {id}"
                raise OwclError(cause, "see `owcl unknowns`, or `owcl seen`", "not_found")
            answered = [entry for entry in held if entry.answers and not entry.is_dismissed]
            if refuse_stale and answered and members != [id] and group_id(held) != id:
                raise already_answered(self._name_given(answered[0]))
            found |= {entry.sighting.id: entry for entry in held}
        return list(found.values())

    def _name_given(self, entry: InboxEntry) -> str:
        action = self._learner.label_state.by_id[entry.answers[-1]].action
        return getattr(action, "name", None) or getattr(action, "class_id", "dismissed")


def already_answered(answer: str) -> OwclError:
    cause = f"that has been answered already, as {answer}"
    return OwclError(cause, "see `owcl history`", "already_answered")
