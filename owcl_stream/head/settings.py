"""The numbers that are fitted for each encoder by `owcl fit-head`, and kept in its bundle."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

_Positive = Annotated[float, msgspec.Meta(gt=0)]
_Similarity = Annotated[float, msgspec.Meta(gt=0, lt=1)]


class Coefficients(msgspec.Struct, frozen=True):
    """The weight of each term in the weighed head's score. `docs/head.md` defines the terms."""

    output: float
    output_times_usual: float
    other_outputs: float
    variance: float
    log_variance_per_class: float
    constant: float
    per_class: float
    log_spread: float
    log_separation: float
    negatives: float


class WordCoefficients(msgspec.Struct, frozen=True):
    """The weight of each term in the score of a class that is known only by its description."""

    constant: float
    margin: float


class BoxCoefficients(msgspec.Struct, frozen=True):
    """The weight of each term in the log odds that a box among others has the right name."""

    odds: float
    salience: float
    token: float
    margin: float
    token_margin: float
    mean_token: float
    colour_margin: float
    per_class: float
    log_size: float
    constant: float


class SimilarityLimits(msgspec.Struct, frozen=True):
    """The lowest similarity at which two embeddings count as the same."""

    view: _Similarity  # two images are near copies, and count as one view
    group: _Similarity  # the means of two sightings show one object
    track: _Similarity  # two consecutive frames show one object


class HeadSettings(msgspec.Struct, frozen=True):
    penalty: _Positive  # λ
    shrinkage: _Positive  # of the scene's whitening, in mean eigenvalues; higher whitens less
    unlabelled_weight: _Positive  # of each of the scene's views in the regression
    coefficients: Coefficients
    per_adaptation: Coefficients  # added to those, for each unit of adaptation to a scene
    limits: SimilarityLimits
    words: WordCoefficients | None = None
    fitted_on: list[str] = []  # the names of the data sets


@dataclass(frozen=True)
class EncoderProfile:
    """All that a head needs to know about its encoder."""

    settings: HeadSettings
    unrelated_cosine: float
