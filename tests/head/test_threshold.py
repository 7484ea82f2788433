import numpy as np
import pytest

from owcl_stream.head.threshold import plateau_middle, ternary_search


def test_a_clean_gap_is_split_in_the_middle():
    assert plateau_middle([np.array([5.0, 6.0])], [np.array([0.0, 1.0])]) == 3


def test_a_few_knowns_weigh_as_much_as_many_unknowns():
    unknown = np.concatenate([np.zeros(900), np.full(100, 3.0)])
    assert plateau_middle([np.array([2.0, 4.0])], [unknown]) == 1


def test_the_ternary_search_finds_where_the_two_kinds_cross():
    known, unknown = np.linspace(0.6, 1, 4000), np.linspace(0, 0.6, 6000)
    assert ternary_search(known, unknown, 0, 1) == pytest.approx(0.6, abs=1e-3)
