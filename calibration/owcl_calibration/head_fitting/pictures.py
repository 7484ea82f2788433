"""The weighed head's terms for every question of a data set's episodes."""

from dataclasses import replace

import numpy as np

from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_calibration.evaluation.metrics import balancing_weights
from owcl_calibration.head_fitting import episodes, regression
from owcl_calibration.head_fitting.episodes import Condition
from owcl_calibration.head_fitting.regression import Rows
from owcl_stream.head import weighed
from owcl_stream.head.settings import HeadSettings
from owcl_stream.head.statistics import Statistics

_MIN_CLASS_SIZE = 2  # lower than a robot's, because an adapted head may have some small classes


def rows(data: EmbeddedDataset, settings: HeadSettings, condition: Condition) -> Rows:
    """Each row has the terms, and then the same terms times the head's adaptation."""
    profile, statistics, found = replace(data.profile, settings=settings), Statistics(), []
    truth = np.array(data.names)[data.labels]
    for episode in episodes.draw(data, condition):
        head = weighed.fit(
            episode.classes, data.lookup, statistics, profile, episode.views, _MIN_CLASS_SIZE
        )
        assert isinstance(head, weighed.WeighedHead)
        projected = head.rows(data.embeddings[episode.asked])
        outputs = projected @ head.weights
        terms = head.terms(outputs, head.ridge.variance(projected))
        nearest, asked = np.array(head.names)[outputs.argmax(axis=1)], truth[episode.asked]
        known = np.isin(asked, head.names)
        terms = np.hstack([terms, terms * head.adaptation])
        found.append(Rows(terms, nearest != "", known, nearest == asked, balancing_weights(known)))
    return regression.join(found)
