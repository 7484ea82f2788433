import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from owcl_stream.head import ridge

PENALTY = 0.02
RANDOM = np.random.default_rng(0)
ROWS, PROBES = RANDOM.random((30, 50)) / 4, RANDOM.random((7, 50)) / 4
TARGETS = np.eye(3)[np.arange(30) % 3]


SUMS = dict(enumerate(TARGETS.T @ ROWS))


def by_the_formula(rows, targets, probes):
    inverse = np.linalg.inv(rows.T @ rows + PENALTY * np.eye(50))
    return probes @ inverse @ rows.T @ targets, PENALTY * np.diag(probes @ inverse @ probes.T)


def by_steps(compacts=False):
    """All but ten rows and the probes, then ten more, then without the probes."""
    first = np.vstack([ROWS[10:], PROBES])
    root = ridge.Root(first.T @ first, PENALTY)
    root.covariances({"kept": ROWS[:4]})
    root.solve({0: SUMS[0], "gone": SUMS[1]})
    root.change(ROWS[:10], +1)
    if compacts:
        root.compact()
    root.change(PROBES, -1)
    return root


def test_covariances_that_were_kept_follow_the_rows_that_come_and_go():
    exact = ridge.solve_few(ROWS, TARGETS, PENALTY)
    blocks = {"kept": ROWS[:4], "new": PROBES}
    for found, rows in zip(by_steps().covariances(blocks), blocks.values(), strict=True):
        assert_allclose(found, exact.covariance(rows), atol=1e-9)


def test_a_ridge_that_was_handed_out_never_changes():
    root = by_steps()
    before = copy.deepcopy(fit := root.solve(SUMS))
    root.change(PROBES, +1)
    root.compact()
    for name in ("factor", "update", "weights"):
        assert np.array_equal(getattr(fit, name), getattr(before, name))


@pytest.mark.parametrize(
    "fit",
    [
        ridge.Root(ROWS.T @ ROWS, PENALTY).solve(SUMS),
        by_steps().solve(SUMS),
        by_steps(compacts=True).solve(SUMS),
        ridge.solve_few(ROWS, TARGETS, PENALTY),
    ],
)
class TestEverySolver:
    def test_follows_the_formula(self, fit):
        outputs, variance = by_the_formula(ROWS, TARGETS, PROBES)
        assert_allclose(PROBES @ fit.weights, outputs, atol=1e-9)
        assert_allclose(fit.variance(PROBES), variance, atol=1e-9)

    def test_leaving_out_equals_fitting_again(self, fit):
        left = ROWS[:4]
        found = ridge.leave_out(fit.covariance(left), left @ fit.weights, TARGETS[:4], PENALTY)
        for ours, refitted in zip(found, by_the_formula(ROWS[4:], TARGETS[4:], left), strict=True):
            assert_allclose(ours, refitted, atol=1e-8)
