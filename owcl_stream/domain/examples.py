"""The training examples of one class, as a head is fitted to them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from owcl_stream.domain.arrays import Floats

# Besides the named classes, one holds what to ignore and one what is marked unknown.
Role = Literal["named", "ignored", "unknown"]
Status = Literal["known", "unknown", "ignored"]  # of a verdict
# A state finds objects, or judges the whole region: padded to a square, or its centre square.
Mode = Literal["objects", "padded", "centre"]
Readiness = Literal["described", "few_views", "one_sighting", "often_missed", "enough"]
Lookup = Callable[[Sequence[str]], Floats]  # N sample ids → their raw embeddings (N, D)

MIN_VIEWS = 5  # for a class to count as taught by pictures
MAX_CLASS_WEIGHT = 128  # in samples, so that a long video cannot outweigh five photographs
_MAX_HELD_OUT = 128  # samples of a class


@dataclass(frozen=True)
class Examples:
    """One class. Its samples are grouped by sighting, as views of one sighting are near copies."""

    name: str
    role: Role
    sightings: tuple[tuple[str, ...], ...]

    @cached_property
    def samples(self) -> tuple[str, ...]:
        return tuple(itertools.chain.from_iterable(self.sightings))


def canonical(classes: Sequence[Examples]) -> list[Examples]:
    """The classes, their sightings and their samples, in an order that depends on the ids alone."""
    ordered = (
        replace(examples, sightings=tuple(sorted(map(tuple, map(sorted, examples.sightings)))))
        for examples in classes
    )
    return sorted(ordered, key=lambda examples: examples.sightings)


def subsample(examples: Examples, limit: int) -> Examples:
    """At most `limit` samples: the first of every sighting, then the second, and so on."""
    (examples,) = canonical([examples])
    turns = itertools.chain.from_iterable(itertools.zip_longest(*examples.sightings))
    kept = set(itertools.islice(filter(None, turns), limit))
    cut = (tuple(s for s in sighting if s in kept) for sighting in examples.sightings)
    return replace(examples, sightings=tuple(filter(None, cut)))


def to_hold_out(examples: Examples) -> Examples:
    """A class's first sightings, up to a limit, for cross-validation.

    Sightings stay whole, as their views are near copies. Only a first that is too long is cut.
    """
    first, *others = examples.sightings
    kept = [first[:_MAX_HELD_OUT]]
    room = _MAX_HELD_OUT - len(kept[0])
    for sighting in others:
        if len(sighting) <= room:
            kept.append(sighting)
            room -= len(sighting)
    return replace(examples, sightings=tuple(kept))


def in_parts(examples: Examples) -> Iterator[Examples]:
    """A whole class, in parts of a size to hold out. Only a sighting that is too long is cut."""
    (examples,), part = canonical([examples]), list[tuple[str, ...]]()
    for sighting in examples.sightings:
        for start in range(0, len(sighting), _MAX_HELD_OUT):
            piece = sighting[start : start + _MAX_HELD_OUT]
            if sum(map(len, part)) + len(piece) > _MAX_HELD_OUT:
                yield replace(examples, sightings=tuple(part))
                part = []
            part.append(piece)
    yield replace(examples, sightings=tuple(part))
