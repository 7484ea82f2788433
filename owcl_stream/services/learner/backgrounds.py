"""The backgrounds of a lesson: views of its scene that do not show the taught object."""

import io
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from owcl_stream.domain import lessons
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.lessons import SCENE, Sample, as_background
from owcl_stream.head.context import SAME_OBJECT
from owcl_stream.perception import crops, photo
from owcl_stream.protocol.replies import SightingInfo
from owcl_stream.services.learner.batches import Embedder
from owcl_stream.services.learner.learner import Learner
from owcl_stream.sources import images

_MAX_FROM_INBOX = 48  # sightings
_UNCHANGED = 0.95  # a frame that stays this similar is of a scene or a heap, not of that object
_MAX_PAINTED = 4  # samples of one batch


def action(backgrounds: Sequence[Sample]) -> lessons.TeachAction:
    return lessons.TeachAction(SCENE, "", [[id] for id in dict.fromkeys(s.id for s in backgrounds)])


def from_inbox(
    taught: list[Sample], sightings: list[SightingInfo], learner: Learner
) -> list[Sample]:
    """A view of each of the latest other objects, if the taught one was among others."""
    tokens = [learner.token(sample.token) for sample in taught if sample.token]
    if all(token is None or token.is_close_up for token in tokens):
        return []
    known, found = learner.label_state, []
    embeddings = np.stack([sample.embedding for sample in taught])
    for views in [sighting.views for sighting in sightings if sighting.box][-_MAX_FROM_INBOX:]:
        if views and known.owners.keys().isdisjoint(views):
            similarity = learner.bundle.similarity(learner.store.embeddings(views), embeddings)
            if similarity.max() < SAME_OBJECT and (view := learner.store.sample(views[0])):
                found.append(as_background(view))
    return [sample for sample in found if sample.id not in known.scene]


def to_paint(taught: list[Sample]) -> list[Sample]:
    """A few of a batch's whole frames, from its start to its end."""
    frames = [sample for sample in taught if sample.image]
    return frames[:: max(-(-len(frames) // _MAX_PAINTED), 1)]


def painted(frames: list[Sample], embedder: Embedder) -> list[Sample]:
    """These whole frames with their object painted out. It stops at one with no small object."""
    found = []
    for frame in frames:
        with suppress(OwclError):  # a client may send anything as a view's image
            square = images.decode(io.BytesIO(frame.image or b""), frame.id)
            if (empty := photo.painted_out(crops.centre_square(square), embedder.finder)) is None:
                break
            (embedding,) = embedder.encoder.embed([crops.crop(empty, embedder.encoder.size)])
            if embedder.bundle.similarity(frame.embedding, embedding) >= _UNCHANGED:
                continue
            sample = Sample(embedding, images.encode(empty), stored_as=crops.picture_id(empty))
            found.append(as_background(sample))
    return found
