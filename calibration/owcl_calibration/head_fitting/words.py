"""The word classifier's terms, when some of a data set's classes are described by their names."""

import random
import re

import numpy as np

from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_calibration.evaluation.metrics import balancing_weights
from owcl_calibration.head_fitting import regression
from owcl_calibration.head_fitting.regression import Rows
from owcl_stream.head import words
from owcl_stream.head.settings import WordCoefficients
from owcl_stream.perception.text_encoder import TextEncoder
from owcl_stream.runtime.bundle import Bundle

_FRACTIONS = (0.1, 0.25, 0.5) * 8  # of the names, that are described in each episode
_MAX_QUERIES = 500


def as_words(label: str) -> str:
    """`light_bulb3` and `light_bulb4` are both "light bulb"."""
    return re.sub(r"[_-]+", " ", label).rstrip("0123456789 ") or label


def rows(data: EmbeddedDataset, bundle: Bundle, encoder: TextEncoder) -> Rows | None:
    """None if all classes have the same name in words."""
    rng, found = random.Random(0), []
    asked = rng.sample(range(len(data.labels)), min(_MAX_QUERIES, len(data.labels)))
    truth = np.array([as_words(data.names[label]) for label in data.labels[asked]])
    texts = {name: encoder.embed(name) for name in sorted(set(truth.tolist()))}
    for fraction in _FRACTIONS if len(texts) > 1 else ():
        names = rng.sample(list(texts), max(int(fraction * len(texts)), 1))
        described = np.stack([texts[name] for name in names])
        classifier = words.fit(names, described, bundle.vocabulary, WordCoefficients(0, 0))
        logits, terms = classifier.evidence(data.embeddings[asked])
        known, right = np.isin(truth, names), np.array(names)[logits.argmax(axis=1)] == truth
        found.append(Rows(terms, np.ones_like(known), known, right, balancing_weights(known)))
    return regression.join(found) if found else None
