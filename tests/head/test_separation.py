import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from owcl_stream.head import separation


def test_the_distances_are_exact_as_classes_come_and_go(monkeypatch):
    monkeypatch.setattr(separation, "_BLOCK", 3)
    random, kept = np.random.default_rng(0), separation.Separation()
    points = random.normal(size=(30, 4))
    for count in (1, 2, 1, *random.integers(15, 31, 40), 1):
        chosen = random.permutation(30)[:count]
        expected = cdist(points[chosen], points[chosen], "sqeuclidean") + np.diag([np.inf] * count)
        found = kept.squared_distances({(str(at),): points[at] for at in chosen})
        assert_allclose(found, expected.min(axis=1))
