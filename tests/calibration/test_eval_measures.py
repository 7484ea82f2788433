"""Protocols, metrics and methods, on made-up embeddings."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from pytorch_ood import detector
from scipy.spatial.distance import cdist

from owcl_calibration.datasets.picture import Picture
from owcl_calibration.evaluation import baselines, methods, metrics, protocols
from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_calibration.evaluation.metrics import Outcome
from owcl_calibration.evaluation.openmax import OpenMax
from owcl_calibration.evaluation.protocols import FewShotCase
from owcl_calibration.evaluation.trial import Answers, Trial
from owcl_stream import OwclError
from owcl_stream.head import published
from owcl_stream.head.settings import EncoderProfile
from owcl_stream.head.statistics import Statistics
from owcl_stream.runtime import shipped


def made_up(classes, train=8, test=3, sessions=(), size=24):
    """With sessions, `train` frames of each class in each."""
    kinds = [(False, take) for take in sessions or [None] for _ in range(train)]
    pictures = [
        Picture("", f"{label:03}", is_test, bytes, session and (session, label))
        for label in range(classes)
        for is_test, session in kinds + [(True, 7 if sessions else None)] * test
    ]
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(classes, size)).repeat(len(pictures) // classes, axis=0)
    embeddings = centres + rng.normal(0, 0.4, centres.shape)
    profile = EncoderProfile(shipped.general(), 0.0)
    return EmbeddedDataset("made-up", pictures, embeddings.astype(np.float32), profile)


def classes_of(data, pictures):
    return set(data.labels[pictures].tolist())


def trial_of(data, case):
    (task,) = FewShotCase.of(case, data).draw(data, random.Random(0))
    return Trial(data, task, [])


def answer(name, trial):
    return methods.chosen([name], False)[name](trial, Statistics())


def test_in_a_split_the_next_tasks_classes_are_the_unknowns():
    data = made_up(100)
    tasks = protocols.scenario("split", data, None, random.Random(0))
    assert [len(classes_of(data, task.new)) for task in tasks] == [10] * 10
    for task, following in zip(tasks, [*tasks[1:], tasks[-1]], strict=True):
        assert classes_of(data, task.asked) == classes_of(data, [*task.taught, *following.new])


@pytest.mark.parametrize(("classes", "half"), [(31, 15), (40, 20), (100, 50)])
def test_the_default_cases_are_those_of_the_study(classes, half):
    data = made_up(classes)
    cases = [str(FewShotCase.of(text, data)) for text in protocols.STUDY]
    assert cases == ["2x10", "5x10", f"{half}x5", f"{half}xall"]
    task = trial_of(data, "halfx5").task
    assert (len(classes_of(data, task.taught)), len(set(task.taught))) == (half, half * 5)
    assert set(task.taught) <= set(data.train)
    assert np.array_equal(task.asked, data.test)


def test_ciro_on_100_classes_is_nine_tasks_of_ten_and_asks_about_all():
    tasks = protocols.scenario("ciro", data := made_up(100), None, random.Random(0))
    assert [len(classes_of(data, task.taught)) for task in tasks] == list(range(10, 100, 10))
    assert all(np.array_equal(task.asked, data.test) for task in tasks)


def test_kiro_on_50_objects_teaches_25_in_one_session_after_another():
    data = made_up(50, sessions=(1, 2, 4, 5))
    tasks = protocols.scenario("kiro", data, None, random.Random(0))
    assert [{data.pictures[index].take[0] for index in task.new} for task in tasks] == [
        {1},
        {2},
        {4},
        {5},
    ]
    assert {len(classes_of(data, task.taught)) for task in tasks} == {25}


@pytest.mark.parametrize("name", ["cino", "kino"])
@pytest.mark.parametrize("classes", [8, 31, 100])
def test_an_unknown_class_never_returns(name, classes):
    tasks = protocols.scenario(name, data := made_up(classes), None, random.Random(0))
    used = classes_of(data, tasks[-1].taught)
    assert len(set(tasks[-1].taught)) == sum(len(task.new) for task in tasks)
    for task in tasks:
        known, asked = classes_of(data, task.taught), classes_of(data, task.asked)
        assert known < asked
        assert not (asked - known) & used
        used |= asked
    assert len(used) == classes


@pytest.mark.parametrize(
    ("name", "sessions", "cause"),
    [
        ("cino", (), "a fresh unknown class for each of 5 tasks"),
        ("kiro", (), "3 training images of a class, too few for 5 tasks"),
        ("kiro", (1, 2), "2 teaching sessions, too few for 5 tasks"),
    ],
)
def test_more_tasks_than_the_data_allow_are_refused(name, sessions, cause):
    with pytest.raises(OwclError, match=cause):
        protocols.scenario(name, made_up(6, 3, sessions=sessions), 5, random.Random(0))


def outcome(scores, nearest, truth, taught, lesson=(), threshold=0.5):
    scores, truth = np.array(scores, float), np.array(truth)
    answers = Answers(scores, np.array(nearest), scores >= threshold, threshold, [])
    return Outcome(answers, np.arange(len(truth)), truth, np.isin(truth, taught), np.array(lesson))


def test_the_metrics_agree_with_a_case_worked_by_hand():
    # Knowns: one correct, one wrong, two rejected. Then six unknowns, one of them accepted.
    scores = [0.9, 0.8, 0.4, 0.2, 0.6, 0.3, 0.2, 0.1, 0.1, 0.0]
    case = outcome(scores, [0, 1, 1, 1] + [0] * 6, [0, 0, 1, 1] + [2] * 3 + [3] * 3, [0, 1], [0, 1])
    answers = replace(case.answers, confidences=np.array([0.95] * 2 + [0.25] * 2 + [0.05] * 6))
    case = replace(case, answers=answers, unlabelled=np.array([0, 2]))
    assert metrics.figures([case]) == pytest.approx(
        {
            "open_set_accuracy": (1 / 4 + 5 / 6) / 2,
            "known_named_rightly": 1 / 4,
            "unknown_flagged": 5 / 6,
            "returning_unknowns_rejected": 2 / 3,
            "new_unknowns_rejected": 1,
            "calibration_error": (0.95 - 0.5) / 4 + (1 - 0.25) / 4 + 0.05 / 2,
            "hindsight_accuracy": (2 / 4 + 5 / 6) / 2,  # at 0.4
            "auroc": (6 + 6 + 5 + 3.5) / 24,
            "unknowns_accepted": 1 / 6,
            "fpr_at_95_tpr": 3 / 6,
            "closed_set_accuracy": 3 / 4,
            "final_accuracy": 3 / 4,
            "forgetting": math.nan,
            "detection_accuracy": 7 / 10,
            "balanced_detection_accuracy": (2 / 4 + 5 / 6) / 2,
        },
        nan_ok=True,
    )


def test_hindsight_cannot_separate_equal_scores_and_may_reject_everything():
    assert metrics.figures([outcome([1, 1], [0, 0], [0, 1], [0])])["hindsight_accuracy"] == 0.5
    assert metrics.figures([outcome([0, 1], [2, 0], [0, 1], [0])])["hindsight_accuracy"] == 0.5


def test_with_no_unknowns_only_the_known_half_is_measured():
    found = metrics.figures([outcome([1, 0], [0, 0], [0, 0], [0])])
    assert found["known_named_rightly"] == 0.5
    assert all(math.isnan(found[name]) for name in ("open_set_accuracy", "auroc", "fpr_at_95_tpr"))


def test_forgetting_is_the_fall_from_each_earlier_tasks_best():
    truth = [0, 0, 0, 0, 1, 1, 2]
    nearest = [[0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 1, 1, 1, 1], [0, 2, 2, 2, 1, 2, 2]]
    tasks = [
        outcome([1] * 7, predicted, truth, range(index + 1), [index])
        for index, predicted in enumerate(nearest)
    ]
    figures = [metrics.figures(tasks[:count]) for count in (1, 2, 3)]
    assert [task["forgetting"] for task in figures[1:]] == [1 / 4, (3 / 4 + 1 / 2) / 2]
    overall = metrics.overall(figures)
    assert overall["forgetting"] == 5 / 8
    assert overall["final_accuracy"] == pytest.approx((1 / 4 + 1 / 2 + 1) / 3)
    assert overall["closed_set_accuracy"] == pytest.approx((1 + 5 / 6 + 3 / 7) / 3)


def test_the_spread_is_the_samples_standard_deviation():
    draws = [{"x": value} for value in (1.0, 2.0, 3.0, math.nan)]
    assert metrics.spread(draws) == {"x": {"mean": 2, "sd": 1}}


def test_a_take_is_one_sighting_and_is_held_out_whole():
    trial = trial_of(data := made_up(4, sessions=(1, 2)), "2xall")
    assert [[len(sighting) for sighting in own.sightings] for own in trial.classes] == [
        [8, 8],
        [8, 8],
    ]
    assert len(trial.folds) == 2
    for fold in trial.folds:
        kept, held = (
            {data.pictures[index].take for index in side} for side in (fold.taught, fold.asked)
        )
        assert not kept & held


@pytest.mark.parametrize("name", ["nearest-mean", "nearest-neighbour", "mahalanobis", "energy"])
def test_a_baselines_threshold_accepts_about_95_percent_of_new_views(name):
    trial = trial_of(made_up(6, train=100, test=200), "3xall")
    assert 0.92 < answer(name, trial).accepted[trial.known].mean() < 0.99


@pytest.mark.parametrize("name", methods.METHODS)
def test_no_method_learns_from_the_test_images(name):
    trial = trial_of(data := made_up(4), "2x5")
    trial = replace(trial, unlabelled=data.train)
    changed = data.embeddings.copy()
    changed[data.test[1:]] *= -1
    first = answer(name, trial)
    second = answer(name, replace(trial, data=replace(data, embeddings=changed)))
    assert (first.threshold, first.scores[0]) == pytest.approx((second.threshold, second.scores[0]))


def test_one_image_a_class_leaves_a_baseline_nothing_to_hold_out():
    trial = trial_of(made_up(4), "2x1")
    assert answer("nearest-mean", trial) is answer("openmax", trial) is None
    assert answer("checked", trial) is not None


@pytest.mark.parametrize("case", ["2x5", "3xall"])  # fewer samples than dimensions, and more
def test_mahalanobis_matches_the_textbook_formula(case):
    split = trial_of(made_up(4, train=20), case).whole
    taught, asked = split.points()
    means = np.stack(
        [taught[split.columns == column].mean(0) for column in range(len(split.classes))]
    )
    covariance = np.cov((taught - means[split.columns]).T, bias=True)
    covariance = covariance / (np.trace(covariance) / 24) + np.eye(24)
    distances = cdist(asked, means, "mahalanobis", VI=np.linalg.inv(covariance))
    scores, columns = baselines.mahalanobis(split)
    assert scores == pytest.approx(-distances.min(axis=1), rel=1e-3)
    assert np.array_equal(columns, distances.argmin(axis=1))


def test_the_scores_of_logits_are_those_of_pytorch_ood():
    rng, columns = np.random.default_rng(0), np.arange(150) % 5
    logits = 4 * np.eye(5)[columns] + rng.normal(size=(150, 5))
    asked = logits[:60] + rng.normal(0, 0.7, (60, 5))
    fitted = detector.OpenMax(None, 20, 3).fit_logits(torch.tensor(logits), torch.tensor(columns))
    for ours, theirs in (
        (baselines.max_softmax, detector.MaxSoftmax.score),
        (baselines.max_logit, detector.MaxLogit.score),
        (baselines.entropy, detector.Entropy.score),
        (baselines.energy, detector.EnergyBased.score),
        (lambda batch: -OpenMax(logits, columns).probabilities(batch)[:, 0], fitted.predict_logits),
    ):
        assert -ours(asked) == pytest.approx(theirs(torch.tensor(asked)).numpy(), abs=2e-3)


def test_each_ablation_changes_its_own_part_of_the_published_head():
    trial = trial_of(made_up(6, train=40), "3xall")
    found = {
        name: method(trial, None) for name, method in methods.chosen(["published"], True).items()
    }
    whole = found.pop("published")
    for name, answers in found.items():
        assert np.array_equal(answers.scores, whole.scores) == ("-m" not in name), name
    taught = replace(trial, task=replace(trial.task, asked=trial.task.taught))
    least = answer("published", taught).scores.min()
    assert found["published-no-pseudo"].threshold == pytest.approx(least)
    assert least < whole.threshold != found["published-grid"].threshold


def test_the_grid_finds_a_peak_between_two_plateaus():
    known, unknown = np.array([0.22, 0.23, 0.24]), np.array([0.17, 0.18])
    assert 0.18 < published.grid_search(known, unknown, 0, 1) <= 0.22
