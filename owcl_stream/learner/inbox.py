"""The inbox: the latest unknown sightings, and the groups in which they wait for a label."""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from owcl_stream.arrays import Floats, unit
from owcl_stream.errors import OwclError
from owcl_stream.head.snapshot import Verdict, needs_a_label
from owcl_stream.learner import batches
from owcl_stream.learner.lessons import Sample
from owcl_stream.learner.memory import Memory
from owcl_stream.learner.store import as_embedding, as_json, row
from owcl_stream.wire import requests
from owcl_stream.wire.replies import Group, SightingInfo

MOST_SIGHTINGS = 500  # the oldest makes way
_MOST_GROUP_IDS = 20_000
_SAME_THING = 0.92  # the mean likeness of two groups' sightings at which they are one


class Inbox:
    """An answered sighting stays, out of sight, so that it waits again if its lesson is undone."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._store = memory, memory.store
        self._dismissed: deque[str] = deque(maxlen=MOST_SIGHTINGS)  # they may still be in view
        self._verdicts: dict[tuple[int, str], Verdict] = {}  # by head version and view

    def put(self, sighting: requests.Sighting) -> None:
        if sighting.id in self._dismissed or not sighting.views:
            return
        views = {one.id: one for one in batches.samples(sighting.views, self._memory.setup)}
        fields = {name: getattr(sighting, name) for name in SightingInfo.__struct_fields__}
        info = SightingInfo(**{**fields, "views": list(views)})
        with self._store.transaction():
            self._store.run("REPLACE INTO sightings VALUES (?, ?)", info.id, as_json(info))
            for id, view in views.items():
                self._store.run("INSERT INTO views VALUES (?, ?, ?, ?, ?)", id, info.id, *row(view))
            self._trim("sightings", MOST_SIGHTINGS)

    def groups(self) -> list[Group]:
        """What waits for a label, the most seen first."""
        waiting, means = self._waiting()
        members = defaultdict(list)
        for sighting, number in zip(waiting, self._cluster(means), strict=True):
            members[number].append(sighting)
        groups = [self._group(sightings) for sightings in members.values()]
        with self._store.transaction():  # an id keeps its meaning when its group has grown
            for group in groups:
                ids = as_json([sighting.id for sighting in group.sightings])
                self._store.run("INSERT OR IGNORE INTO groups VALUES (?, ?)", group.id, ids)
            self._trim("groups", _MOST_GROUP_IDS)
        return sorted(groups, key=lambda group: (-group.frames, group.id))

    def clips(self, ids: Iterable[str]) -> list[list[Sample]]:
        """The views of each sighting that these ids of groups and sightings stand for."""
        return [
            [view for id in sighting.views if (view := self._store.sample(id))]
            for sighting in self._resolve(ids)
        ]

    def dismiss(self, ids: Iterable[str]) -> int:
        return self._remove([sighting.id for sighting in self._resolve(ids)])

    def erase(self, samples: Collection[str], label: str | None) -> None:
        """Remove the sightings that hold one of these samples, or that look like `label`."""
        self._waiting()
        version = self._memory.head.version
        self._remove(
            [
                sighting.id
                for sighting in self._sightings()
                if any(
                    view in samples or (label and self._verdicts[version, view].label == label)
                    for view in sighting.views
                )
            ]
        )

    def _remove(self, sightings: list[str]) -> int:
        with self._store.transaction():
            for id in sightings:
                self._store.run("DELETE FROM sightings WHERE id = ?", id)
        self._dismissed.extend(sightings)
        return len(sightings)

    def _sightings(self) -> list[SightingInfo]:
        return self._store.decoded(SightingInfo, "SELECT json FROM sightings ORDER BY rowid")

    def _resolve(self, ids: Iterable[str]) -> list[SightingInfo]:
        sightings = {one.id: one for one in self._sightings()}
        found: dict[str, SightingInfo] = {}
        for id in ids:
            groups = self._store.decoded(list[str], "SELECT json FROM groups WHERE id = ?", id)
            members = {one: sightings[one] for one in (groups or [[id]])[0] if one in sightings}
            if not members:
                raise OwclError(f"the inbox has no group or sighting {id}; see `owcl unknowns`")
            found |= members
        return list(found.values())

    def _waiting(self) -> tuple[list[SightingInfo], list[Floats]]:
        """The sightings that are still in question, and their mean directions."""
        head, taught = self._memory.head, self._memory.knowledge.owners
        rows = self._store.run("SELECT id, embedding FROM views")
        views = {id: as_embedding(blob) for id, blob in rows}
        known = self._verdicts
        if new := [id for id in views if (head.version, id) not in known]:
            verdicts = head.classify(np.stack([views[id] for id in new]))
            known |= zip(((head.version, id) for id in new), verdicts, strict=True)
        self._verdicts = {(head.version, id): known[head.version, id] for id in views}
        asked = {id for id in views if id not in taught and known[head.version, id].is_question}
        waiting = [
            s for s in self._sightings() if needs_a_label(len(asked & {*s.views}), len(s.views))
        ]
        return waiting, [unit(np.stack([views[id] for id in s.views])).mean(0) for s in waiting]

    def _cluster(self, means: list[Floats]) -> list[int]:
        if len(means) < 2:
            return [1] * len(means)
        distances = 1 - self._memory.setup.bundle.likeness(np.stack(means), np.stack(means))
        tree = linkage(squareform(np.maximum(distances, 0), checks=False), "average")
        return fcluster(tree, 1 - _SAME_THING, "distance").tolist()

    def _group(self, sightings: list[SightingInfo]) -> Group:
        version = self._memory.head.version
        nearest = Counter(self._verdicts[version, id].nearest for s in sightings for id in s.views)
        id = hashlib.sha256(as_json(sorted(one.id for one in sightings)).encode()).hexdigest()[:10]
        return Group(
            id, sum(one.frames for one in sightings), nearest.most_common()[0][0], sightings
        )

    def _trim(self, table: str, most: int) -> None:
        oldest = f"SELECT rowid FROM {table} ORDER BY rowid DESC LIMIT -1 OFFSET ?"
        self._store.run(f"DELETE FROM {table} WHERE rowid IN ({oldest})", most)
