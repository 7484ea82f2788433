"""`owcl fit-head` on a tiny SigLIP, and the regression that it uses."""

import shutil

import numpy as np
import scipy
from sklearn.linear_model import LogisticRegression

from owcl_calibration.head_fitting import regression
from owcl_stream import Recognizer
from owcl_stream.runtime.bundle import Bundle
from tests.things import COLOURS, save_folder, view, views


def save_set(folder, first):
    for name in COLOURS:
        save_folder(folder / "train" / name, views(name, 6, first))
        (folder / "test" / name).mkdir(parents=True)
        (folder / "test" / name / "never-read.png").write_bytes(b"damaged")
    return folder


def test_the_settings_go_into_the_bundle_and_reach_its_states(
    owcl, word_bundle, state, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = shutil.copytree(word_bundle.folder, tmp_path / "bundle")
    sets = [save_set(tmp_path / name, first) for name, first in (("bench", 0), ("desk", 100))]
    (recognizer := Recognizer(state, model=folder)).teach("mug", views("red"))
    before = recognizer.classify(view("blue"))
    assert "two or more" in owcl.refuses("fit-head", folder, sets[0], sets[0])
    (report,) = owcl("fit-head", folder, *sets)
    assert [figures["data"] for figures in report["left_out"]] == ["bench", "desk"]
    assert min(min(own["recall"], own["rejected"]) for own in report["left_out"]) > 0.9
    settings = Bundle.open(folder).manifest.head
    assert settings.fitted_on == ["bench", "desk"]
    assert settings.words.margin > 0
    after = Recognizer(state).classify(view("blue"))
    assert (after.head_version, after.label) == (before.head_version + 1, None)
    assert after.score != before.score


def test_the_regression_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    terms, weights = rng.normal(size=(5000, 3)), rng.uniform(0.5, 2, 5000)
    right = rng.random(5000) < scipy.special.expit(terms @ [2, -1, 0.5])
    rows = regression.Rows(terms, np.ones(5000, bool), right, right, weights)
    theirs = LogisticRegression(C=1e6, fit_intercept=False).fit(terms, right, weights)
    np.testing.assert_allclose(regression.fit(rows), theirs.coef_[0], atol=0.01)
    np.testing.assert_allclose(
        regression.fit(rows, terms[:, 0]), theirs.coef_[0] - [1, 0, 0], atol=0.01
    )
