"""A method's most confident mistakes."""

from dataclasses import dataclass

import numpy as np

from owcl_calibration.datasets.picture import Picture
from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_calibration.evaluation.metrics import Outcome

_SHOWN = 8  # of each kind


@dataclass(frozen=True)
class Mistake:
    picture: Picture
    predicted: str | None  # None for unknown
    margin: float  # the score minus the threshold


def worst(data: EmbeddedDataset, outcomes: list[Outcome]) -> dict[str, list[Mistake]]:
    """The worst mistakes by kind, one per class, as more frames of an object add nothing."""
    kinds: dict[str, list[Mistake]] = {}
    for outcome in outcomes:
        answers, accepted, margins = outcome.answers, outcome.answers.accepted, outcome.margins
        for kind, wrong in (
            ("Unknowns that got a name", accepted & ~outcome.known),
            ("Taught things that got the wrong name", accepted & outcome.known & ~outcome.right),
            ("Taught things that were called unknown", ~accepted & outcome.known),
        ):
            found = kinds.setdefault(kind, [])
            for index in np.flatnonzero(wrong):
                name = answers.names[answers.nearest[index]] if accepted[index] else None
                mistake = Mistake(data.pictures[outcome.asked[index]], name, float(margins[index]))
                found.append(mistake)
    return {kind: _most_confident(found) for kind, found in kinds.items() if found}


def _most_confident(mistakes: list[Mistake]) -> list[Mistake]:
    by_class: dict[str, Mistake] = {}
    for mistake in sorted(mistakes, key=lambda mistake: -abs(mistake.margin)):
        by_class.setdefault(mistake.picture.label, mistake)
    return list(by_class.values())[:_SHOWN]
