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
        accepted, margins = outcome.answers.accepted, outcome.margins
        for kind, wrong in (
            ("Unknowns that got a name", accepted & ~outcome.known),
            ("Taught things that got the wrong name", accepted & outcome.known & ~outcome.right),
            ("Taught things that were called unknown", ~accepted & outcome.known),
        ):
            kinds.setdefault(kind, []).extend(
                Mistake(
                    data.pictures[outcome.asked[index]],
                    outcome.answers.names[outcome.answers.nearest[index]]
                    if accepted[index]
                    else None,
                    float(margins[index]),
                )
                for index in np.flatnonzero(wrong)
            )
    return {kind: _most_confident(found) for kind, found in kinds.items() if found}


def _most_confident(mistakes: list[Mistake]) -> list[Mistake]:
    by_class: dict[str, Mistake] = {}
    for mistake in sorted(mistakes, key=lambda mistake: -abs(mistake.margin)):
        by_class.setdefault(mistake.picture.label, mistake)
    return list(by_class.values())[:_SHOWN]
