"""Erasing samples permanently, with everything else in a state that shows the same object."""

import itertools
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import Timeout

from owcl_stream.domain import lessons
from owcl_stream.domain.errors import OwclError, describe
from owcl_stream.domain.examples import Examples
from owcl_stream.domain.lessons import RESERVED, Lesson, Sample, is_background, is_description
from owcl_stream.domain.words import count
from owcl_stream.head import weighed
from owcl_stream.head.base import DEFAULT_STRICTNESS
from owcl_stream.head.context import SAME_OBJECT
from owcl_stream.head.neighbours import Sketches
from owcl_stream.protocol import requests
from owcl_stream.protocol.replies import SightingInfo
from owcl_stream.services.learner import record_purge
from owcl_stream.services.learner.copies import find_copies
from owcl_stream.services.learner.inbox import Inbox
from owcl_stream.services.learner.learner import Learner
from owcl_stream.storage import receipts, record_answers, sample_scenes, scratch
from owcl_stream.storage.state import State

_BLOCK = 512  # samples read at a time, to bound memory


@dataclass(frozen=True)
class Erasure:
    samples: list[str]
    sightings: list[SightingInfo]
    classes: dict[str, list[str]]  # the samples of each class that is wholly erased, by its id


@dataclass(frozen=True)
class Purged:
    """The erased samples, kept in memory while the replaced states are searched for them."""

    ids: Collection[str]
    label: str | None = None
    samples: dict[str, Sample] = field(default_factory=dict)
    classes: dict[str, list[str]] = field(default_factory=dict)
    fingerprint: str | None = None  # of the bundle that embedded the samples

    @classmethod
    def read(cls, erasure: Erasure, label: str | None, state: State, learner: Learner) -> "Purged":
        """Read the samples, before they are erased."""
        ids = filter(learner.label_state.is_held, erasure.samples) if _replaced(state) else ()
        samples = {sample.id: sample for sample in filter(None, map(learner.store.sample, ids))}
        fingerprint = learner.setup.manifest.fingerprint
        return cls(erasure.samples, label, samples, erasure.classes, fingerprint)


def plan(
    samples: Iterable[str],
    learner: Learner,
    inbox: Inbox,
    classes: dict[str, list[str]] | None = None,
) -> Erasure:
    """Find all that a purge of these samples erases.

    These are the samples, their copies and the backgrounds of their lessons; the sightings that
    hold one, or resemble a class that is wholly erased; and the scene's views from those sightings
    or like that class. `classes` adds the classes that another state has erased.
    """
    inbox.store.save()  # the disk may hold views that a sighting in view has since replaced
    known, sightings = learner.label_state, inbox.sightings()
    chosen = dict.fromkeys(samples)
    views = list({view for sighting in sightings for view in sighting.views} - chosen.keys())
    held, kept = known.held(), known.kept()
    others = [sample for sample in held if sample not in chosen]
    chosen |= dict.fromkeys(_copies(chosen, others, learner, learner.sketches))
    shown = {*chosen, *_copies(chosen, views, learner, Sketches(learner.store.embeddings))}
    unlabelled = set(held).difference(*kept.values())
    erased_classes = (classes or {}) | {
        id: [sample for sample in own if known.is_held(sample) and not is_description(sample)]
        for id, own in kept.items()
        if id not in RESERVED and chosen.keys() >= set(own)
    }
    shown.update(_recognised(erased_classes, sorted({*unlabelled, *views} - shown), learner))
    touched = [sighting for sighting in sightings if not shown.isdisjoint(sighting.views)]
    shown.update(view for sighting in touched for view in sighting.views)
    backgrounds = *known.backgrounds_of(chosen), *_similar_backgrounds(chosen, learner)
    related = (shown & unlabelled).union(backgrounds) - chosen.keys()
    return Erasure([*chosen, *sorted(related)], touched, erased_classes)


def commit(
    erasure: Erasure,
    given: Iterable[Lesson],
    learner: Learner,
    inbox: Inbox,
    samples: Iterable[Sample] = (),
) -> None:
    """Commit the lessons that purge the samples, and erase the sightings, in one transaction."""

    def erase_the_rest() -> None:
        inbox.store.erase(erasure.sightings)
        receipts.erase(learner.store)
        sample_scenes.erase(learner.store)
        record_answers.note_purge(learner.store)

    record_purge.erase(erasure.samples, erasure.classes, learner)
    learner.learn(given, samples, erase_the_rest)
    inbox.store.release(sighting.id for sighting in erasure.sightings)
    inbox.catch_up()


def summary(samples: int, backgrounds: int = 0) -> str:
    others = f" and {count(backgrounds, 'background')}" * bool(backgrounds)
    return f"erased {count(samples, 'sample')}{others} for good"


def clear_elsewhere(state: State, purged: Purged) -> tuple[int, list[str]]:
    """Erase from the states that a restore has replaced, and delete abandoned scratch folders.

    Gives the number of samples that this erased, and a line for each place that it did not reach.
    """
    erased, unreached = 0, scratch.clear(state)
    for store in _replaced(state):
        old = State(store.parent)
        try:
            if store.samefile(state.store):  # links, from a restore that was cut short
                shutil.rmtree(old.folder)
                continue
            with old.store_lock().acquire(timeout=1):
                erased += _erase_from(old, purged, unreached)
        except Timeout:
            unreached.append(f"{old.folder} is in use; stop that program, and purge there")
        except (OwclError, OSError) as error:
            cause = describe(error).partition(";")[0]
            unreached.append(f"{old.folder} was not purged ({cause}); delete that folder")
    return erased, unreached


def _replaced(state: State) -> list[Path]:
    return sorted(state.folder.rglob(f"replaced-*/{state.store.name}"))


def _erase_from(state: State, purged: Purged, unreached: list[str]) -> int:
    learner = Learner(state)
    with closing(learner.store):
        (inbox := Inbox(learner)).catch_up()
        named = learner.label_state.kept_under(purged.label) if purged.label else []
        own = {sample for sample in (*purged.ids, *named) if learner.store.sample(sample)}
        if learner.setup.manifest.fingerprint == purged.fingerprint:
            learner.store.foreign_samples = purged.samples
            erasure = plan([*own, *purged.samples], learner, inbox, purged.classes)
            erased = [id for id in erasure.samples if id in own or id not in purged.samples]
        else:
            erasure = plan(own, learner, inbox)
            erased = erasure.samples
            if purged.samples:
                cause = "has another bundle, so it was not searched for other pictures of the same"
                unreached.append(f"{state.folder} {cause}; delete that folder")
        if erased or erasure.sightings:
            action, text = lessons.PurgeAction(erased), summary(len(erased))
            commit(erasure, [learner.new_lesson(requests.new_id(), action, text)], learner, inbox)
        else:
            record_purge.erase(erasure.samples, erasure.classes, learner)
        if not learner.is_log_clear:
            raise OwclError("another program is reading it", code="in_use")
    return len(erased)


def _copies(
    samples: Collection[str], among: Sequence[str], learner: Learner, sketches: Sketches
) -> Iterator[str]:
    for block in _blocks(
        [id for id in samples if not is_background(id)]
    ):  # it shows another object
        stored = list(filter(None, map(learner.store.sample, block)))
        for copies in find_copies(stored, among, learner, sketches).values():
            yield from copies


def _similar_backgrounds(samples: Iterable[str], learner: Learner) -> Iterator[str]:
    """The backgrounds, of any lesson, that show what one of these samples shows."""
    store, stored = learner.store, list(filter(is_background, learner.label_state.held()))
    pictures = [id for id in samples if stored and not is_background(id) and store.sample(id)]
    for block in _blocks([id for id in pictures if learner.label_state.is_held(id)]):
        for others in _blocks(stored):
            similarity = learner.bundle.similarity(*map(store.embeddings, (others, block)))
            yield from itertools.compress(others, similarity.max(axis=1) >= SAME_OBJECT)


def _recognised(
    erased_classes: dict[str, list[str]], views: list[str], learner: Learner
) -> Iterator[str]:
    """The views that resemble these classes, even forgotten ones, at default strictness or less."""
    known, lookup = learner.label_state, learner.store.embeddings
    if not (views and any(erased_classes.values())):
        return
    classes = [
        replace(known.examples(id), name=id) for id in known.names if id not in erased_classes
    ]
    classes += [Examples(id, "named", tuple(zip(own))) for id, own in erased_classes.items() if own]
    classes = [examples for examples in classes if examples.sightings]
    head = weighed.fit(
        classes, lookup, learner.statistics, learner.bundle.profile, known.scene_views()
    )
    head = learner.with_samples(head, classes)
    head = head.at(min(learner.setup.strictness, DEFAULT_STRICTNESS))
    for block in _blocks(views):
        verdicts = zip(block, head.classify(lookup(block)), strict=True)
        yield from (view for view, verdict in verdicts if verdict.label in erased_classes)


def _blocks(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _BLOCK] for start in range(0, len(ids), _BLOCK))
