"""Converting a batch request into the samples and the actions of its lesson."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from owcl_stream.domain import lessons
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.lessons import RESERVED, SCENE, Action, Sample, is_background
from owcl_stream.protocol import requests
from owcl_stream.protocol.replies import TaughtObject
from owcl_stream.services.learner import batches
from owcl_stream.services.learner.batches import EmbeddedBatch
from owcl_stream.services.learner.contradictions import contradicted
from owcl_stream.services.learner.copies import find_copies
from owcl_stream.services.learner.inbox import Choice, Inbox
from owcl_stream.services.learner.learner import Learner

_MAX_CAUSES = 8  # in one refusal


def clips_of(
    request: requests.Batch,
    embedded: EmbeddedBatch,
    choices: list[Choice],
    learner: Learner,
    inbox: Inbox,
) -> list[list[Sample]]:
    """The batch's samples, by sighting."""
    for id, cause in embedded.refused.items():
        raise OwclError(f"the sample {id} is malformed: {cause}")
    sent = [*request.clips, *embedded.clips, *([requests.View(row)] for row in request.embeddings)]
    shared = ([embedded.shared[sample.id] for sample in sighting] for sighting in request.shared)
    clips = [
        *(list(filter(None, map(learner.store.sample, choice.views))) for choice in choices),
        *(batches.samples(views, learner.setup) for views in sent),
        *([sample for sample in clip if len(sample.embedding)] for clip in shared),
    ]
    is_bare = not (
        request.sightings or request.recorded or request.images or request.shared or sent
    )
    if is_bare and isinstance(request, requests.Adapt):
        return inbox.scene()
    if clips := list(filter(None, clips)):
        return clips
    if embedded.skipped:
        raise OwclError("; ".join(embedded.skipped[:_MAX_CAUSES]), code="damaged")
    if request.views:
        raise OwclError("those views are not in the inbox", "see `owcl unknowns`", "not_found")
    raise OwclError("the batch is empty", "give images, sightings or embeddings")


@dataclass(frozen=True)
class IdentifiedBatch:
    sightings: list[list[str]]  # the samples' ids
    originals: dict[str, str]  # the stored sample that each shared one is a copy of
    copies: int  # pictures that add nothing to the class


def identify(
    request: requests.Batch, class_id: str, clips: list[list[Sample]], learner: Learner
) -> IdentifiedBatch:
    """Give the samples their ids.

    A picture that is already stored keeps its stored ids. Another robot's copy does not move the
    local sample, because its class may have been corrected here.
    """
    known, samples = learner.label_state, [sample for clip in clips for sample in clip]
    new = [sample for sample in samples if not learner.store.is_embedded(sample.id)]
    held = [sample for sample in known.held() if not is_background(sample)]
    copies = find_copies(
        [s for s in new if not is_background(s.id)], held, learner, learner.sketches
    )
    shared = {sample.id for sighting in request.shared for sample in sighting}
    settled = known.scene if isinstance(request, requests.Adapt) else known.owners

    def ids(sample: Sample) -> list[str]:
        found = copies.get(sample.id, [])
        if sample.id in shared and any(id in settled for id in found):
            return []
        # A view in the inbox stays listed until its own id is taught, so include that id too.
        is_in_inbox = found and learner.store.sample(sample.id)
        return [sample.id, *found] if is_in_inbox else found or [sample.id]

    sightings = (dict.fromkeys(id for sample in clip for id in ids(sample)) for clip in clips)
    originals = {id: found[0] for id, found in copies.items() if id in shared}
    members = known.scene if class_id == SCENE else known.members.get(class_id, {}).keys()
    added = {
        stored[0]
        for stored in (copies.get(sample.id, [sample.id]) for sample in samples if ids(sample))
        if members.isdisjoint(stored)
    }
    return IdentifiedBatch(
        [list(sighting) for sighting in sightings if sighting], originals, len(samples) - len(added)
    )


def taken(request: requests.Batch, embedded: EmbeddedBatch, learner: Learner) -> list[TaughtObject]:
    """What was cropped from each photograph."""
    return [
        TaughtObject(view.id, view.file, view.box)
        for view, *others in filter(None, (*request.clips, *embedded.clips))
        if view.id and view.box and not others and learner.setup.mode == "objects"
    ]


def scenes(
    views: Iterable[requests.View], choices: list[Choice], learner: Learner, inbox: Inbox
) -> Iterator[tuple[str, bytes, Box]]:
    """For each sighting that has a scene: one of its samples, the scene, and its box there."""
    for view in views:
        if view.scene and view.scene_box:
            yield batches.samples([view], learner.setup)[0].id, view.scene, view.scene_box
    for choice in choices:
        if (
            choice.views
            and choice.sighting.box
            and (scene := inbox.store.scene(choice.sighting.id))
        ):
            yield choice.views[0], scene, choice.sighting.box


def corrections(
    action: lessons.TeachAction, samples: list[Sample], learner: Learner
) -> Iterator[Action]:
    """The action that moves contradicted samples to this class.

    For the ignored or the marked-unknown class they are forgotten, as a fleet's record in format 1
    cannot move samples there.
    """
    if action.class_id == SCENE:
        return
    views, named = np.stack([sample.embedding for sample in samples]), set(action.samples)
    found = [id for id in contradicted(views, action.class_id, learner) if id not in named]
    if found and action.class_id in RESERVED:
        yield lessons.ForgetAction(None, found)
    elif found:
        yield lessons.RelabelAction(action.class_id, action.name, found)
