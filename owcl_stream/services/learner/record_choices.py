"""Finding the views of recorded sightings, and of those in view, for a lesson that answers them."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import replies, requests, sockets
from owcl_stream.services.learner.inbox import Choice, Inbox, already_answered
from owcl_stream.services.learner.learner import Learner
from owcl_stream.services.learner.record import SightingRecord
from owcl_stream.storage import record_answers
from owcl_stream.storage.record_answers import RecordAnswer
from owcl_stream.storage.record_tables import RecordPictures
from owcl_stream.storage.state import State

INFERENCE_TIMEOUT_S = 4  # shorter than the watchdog's timeout, as the learner blocks on it

_Request = requests.Batch | requests.Dismiss


@dataclass(frozen=True)
class ChosenSightings:
    from_inbox: list[Choice]
    from_record: dict[str, list[requests.View]]  # by sighting
    by_own_id: Collection[str] = ()  # the sightings that were not answered as a card of the inbox


class SightingChooser:
    """Looks for a sighting in the inbox, then in the record, and then asks inference."""

    def __init__(
        self, state: State, learner: Learner, inbox: Inbox, record: SightingRecord
    ) -> None:
        self._state, self._learner, self._inbox, self._record = state, learner, inbox, record

    def choose(self, request: _Request) -> ChosenSightings:
        # What was dismissed from the inbox can still be named, but not by a card that is stale.
        may_override = isinstance(request, requests.Batch) and request.views is None
        others = [id for id in request.sightings if not self._inbox.holds(id, not may_override)]
        found = {}
        for id in dict.fromkeys([*request.recorded, *others]):
            if (views := self._views(id, request)) is not None:
                found[id] = views
            elif id in request.recorded:
                raise OwclError(f"the record has no sighting {id}", "see `owcl seen`", "not_found")
        rest = [id for id in request.sightings if id not in found]
        from_inbox = self._inbox.choose(replace(request, sightings=rest)) if rest else []
        return ChosenSightings(
            from_inbox, found, {*found, *(rest if request.views is None else ())}
        )

    def answers(self, chosen: ChosenSightings, lesson: str, taught: set[str]) -> list[RecordAnswer]:
        """The answers to store with a lesson that teaches these samples."""
        views = {choice.sighting.id: choice.views for choice in chosen.from_inbox}
        views |= {id: [view.id or "" for view in own] for id, own in chosen.from_record.items()}
        if not (views and self._learner.setup.retention.is_on):
            return []
        rows, answers = {}, []
        with suppress(OwclError), self._learner.record.reading() as reader:
            rows = reader.rows(views)  # a record that cannot be read must not stop a lesson
        for id, own in views.items():
            called = rows[id].called if id in rows else None
            view = next(filter(taught.__contains__, own), None)
            is_named = bool(called and called.label)
            is_past = id in chosen.by_own_id and not self._learner.record.is_in_view(id)
            answers.append(RecordAnswer(id, lesson, called, view, is_named and is_past))
        return answers

    def store(self, lesson: str, chosen: ChosenSightings, answers: Iterable[RecordAnswer]) -> None:
        """Call it within the lesson's transaction."""
        self._inbox.record(lesson, chosen.from_inbox)
        for answer in answers:
            record_answers.add(self._learner.store, answer)

    def _views(self, id: str, request: _Request) -> list[requests.View] | None:
        """The views to teach; None if there is no such sighting."""
        is_dismissal = isinstance(request, requests.Dismiss)
        if request.views == [] and not is_dismissal:  # the batch has its pictures from elsewhere
            return []
        answer = self._record.namings.answers.get(id)
        if answer and answer.naming and (is_dismissal or request.views):
            raise already_answered(answer.naming.label or answer.naming.status)
        if answer and is_dismissal:
            raise already_answered("dismissed")
        with self._learner.record.reading() as reader:
            is_recorded, pictures = bool(reader.rows([id])), reader.pictures(id)
        if is_dismissal:
            return [] if is_recorded else None
        is_usable = pictures and pictures.fingerprint == self._learner.setup.manifest.fingerprint
        views = _as_views(pictures) if pictures and is_usable else []
        if request.views:
            chosen = [view for view in views if view.id in request.views]
            if views and not chosen:
                raise OwclError(f"{id} no longer has those views", "list it again", "not_found")
            views = chosen
        elif not is_recorded or self._learner.record.is_in_view(id):
            views += self._recent_views(id, is_needed=not views)
        if is_recorded and not views:
            cause = "are from another bundle" if pictures else "are no longer kept"
            hint = "teach the object from a camera or a photo"
            raise OwclError(f"the pictures of {id} {cause}", hint, "not_found")
        return views or None

    def _recent_views(self, id: str, is_needed: bool) -> list[requests.View]:
        if not self._state.is_running():
            return []
        control, request = self._state.address("control"), requests.GetSightingViews(id)
        try:
            recording = sockets.ask(control, request, replies.Recording, INFERENCE_TIMEOUT_S)
        except OwclError as error:
            if is_needed and error.code != "not_found":
                raise
            return []
        return [view for clip in recording.clips for view in clip]


def _as_views(pictures: RecordPictures) -> list[requests.View]:
    first, *others = (
        requests.View(view.embedding.tolist(), view.image, view.file, view.id, view.token)
        for view in pictures.views
    )
    return [replace(first, scene=pictures.scene, scene_box=pictures.box), *others]
