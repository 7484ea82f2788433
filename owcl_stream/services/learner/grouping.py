"""Clustering the sightings that show the same object into groups."""

import hashlib
import math
from collections import Counter, defaultdict

import numpy as np
import scipy
from msgspec.structs import replace

from owcl_stream.domain.arrays import Floats, unit
from owcl_stream.head.diversity import most_unlike
from owcl_stream.protocol.replies import Group
from owcl_stream.services.learner.learner import Learner
from owcl_stream.services.learner.scorer import InboxEntry
from owcl_stream.storage.store import as_json

_VOTES = (9, 3, 1)  # a view's votes for its nearest, second and third class

_GUESSES = 3
_VARIED_VIEWS = 64  # of a group; they are chosen from as many of its sightings

_Views = tuple[str, ...]


class Grouping:
    """Caches the similarities, as few sightings change from one call to the next."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._means: dict[_Views, Floats] = {}
        self._similarity: Floats = np.empty((0, 0), np.float32)  # in the order of `_means`
        self._varied: dict[tuple[_Views, ...], list[str]] = {}

    def gather(self, entries: list[InboxEntry]) -> list[list[InboxEntry]]:
        """The groups, the most often seen first."""
        members = defaultdict(list)
        numbers = self._cluster(list(dict.fromkeys(tuple(entry.listed) for entry in entries)))
        for entry in entries:
            members[numbers[tuple(entry.listed)]].append(entry)
        current = set(map(_listed, members.values()))
        self._varied = {key: views for key, views in self._varied.items() if key in current}
        return sorted(members.values(), key=lambda group: (-_frames(group), group[0].sighting.id))

    def listed(self, entries: list[InboxEntry]) -> Group:
        """A group as it is listed, with only the views that wait for an answer."""
        sightings = [replace(entry.sighting, views=entry.listed) for entry in entries]
        votes = Counter[str]()
        for verdict in (verdict for entry in entries for verdict in entry.verdicts.values()):
            votes.update(dict(zip(verdict.closest, _VOTES, strict=False)))
        suggestions = [name for name, _ in votes.most_common(len(_VOTES))]
        return Group(
            id=group_id(entries),
            frames=_frames(entries),
            nearest=next(iter(suggestions), None),
            suggestions=suggestions,
            sightings=sightings,
            guesses=self._guesses(entries),
            views=self._varied_views(_listed(entries)),
        )

    def mean(self, entry: InboxEntry) -> Floats:
        return self._mean(tuple(entry.listed))

    def _varied_views(self, sightings: tuple[_Views, ...]) -> list[str]:
        if sightings not in self._varied:
            chosen = most_unlike(np.stack(list(map(self._mean, sightings))), _VARIED_VIEWS)
            views = list(dict.fromkeys(view for at in chosen for view in sightings[at]))
            order = most_unlike(self._learner.store.embeddings(views), _VARIED_VIEWS)
            self._varied[sightings] = [views[at] for at in order]
        return self._varied[sightings]

    def _guesses(self, entries: list[InboxEntry]) -> list[str]:
        """The names in the bundle's vocabulary that fit a group best, other than taught ones."""
        bundle, known = self._learner.bundle, self._learner.label_state
        if not bundle.manifest.text:
            return []
        mean = np.mean([self.mean(entry) for entry in entries], axis=0)
        best = np.argsort(-bundle.vocabulary.cosines(mean[None])[0])[:_GUESSES]
        names = (bundle.vocabulary.names[index] for index in best)
        return [name for name in names if not known.class_named(name)]

    def _cluster(self, sightings: list[_Views]) -> dict[_Views, int]:
        if len(sightings) < 2:
            return dict.fromkeys(sightings, 1)
        self._update(sightings)
        similarity = scipy.spatial.distance.squareform(self._similarity, checks=False)
        tree = scipy.cluster.hierarchy.linkage(np.maximum(1 - similarity, 0), "average")
        max_distance = 1 - self._learner.bundle.limits.group
        numbers = scipy.cluster.hierarchy.fcluster(tree, max_distance, "distance")
        return dict(zip(sightings, numbers.tolist(), strict=True))

    def _update(self, sightings: list[_Views]) -> None:
        places = {views: at for at, views in enumerate(self._means)}
        before = np.array([places.get(views, -1) for views in sightings])
        self._means = {views: self._mean(views) for views in sightings}
        means, is_new = np.stack(list(self._means.values())), before < 0
        similarity = np.pad(self._similarity, (0, 1))[before][:, before]
        similarity[is_new] = self._learner.setup.bundle.similarity(means[is_new], means)
        similarity[:, is_new] = similarity[is_new].T
        self._similarity = similarity

    def _mean(self, views: _Views) -> Floats:
        if views in self._means:
            return self._means[views]
        return unit(self._learner.store.embeddings(views)).mean(0)


def _listed(entries: list[InboxEntry]) -> tuple[_Views, ...]:
    return tuple(tuple(entry.listed) for entry in entries)


def group_id(entries: list[InboxEntry]) -> str:
    """A group's id. It changes when a sighting is answered, which reveals a stale request."""
    ids = sorted(id for entry in entries for id in (entry.sighting.id, *entry.answers))
    return hashlib.sha256(as_json(ids).encode()).hexdigest()[:10]


def _frames(entries: list[InboxEntry]) -> int:
    """The number of frames that the listed views represent."""
    return sum(
        math.ceil(entry.sighting.frames * len(entry.listed) / len(entry.sighting.views))
        for entry in entries
    )
