"""The default model on data that its head was not fitted on. They print the docs' figures."""

import random
from dataclasses import replace

import numpy as np
import pytest

from owcl_calibration.datasets import layouts
from owcl_calibration.evaluation import embedded, experiments, methods, metrics
from owcl_calibration.evaluation.protocols import STUDY, FewShotCase
from owcl_calibration.evaluation.trial import Trial
from owcl_calibration.head_fitting import fitting, regression
from owcl_stream.head import words
from owcl_stream.head.base import Head
from owcl_stream.head.settings import WordCoefficients
from owcl_stream.head.statistics import Statistics
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.text_encoder import TextEncoder
from owcl_stream.protocol import requests
from owcl_stream.services.learner import binding, learner
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.storage.state import State
from tests import fit_shipped
from tests.test_quality import TOLERANCE

pytestmark = [pytest.mark.long, pytest.mark.timeout(0)]


@pytest.fixture(scope="module")
def encoder(default_bundle):
    return Encoder(default_bundle)


@pytest.fixture(scope="module")
def folders(data, tmp_path_factory):
    return {path.name: path for path in fit_shipped.folders(data, tmp_path_factory.mktemp("crops"))}


@pytest.fixture(scope="module")
def training(folders, encoder):
    """Thinned, to save time."""
    limits = fit_shipped.MAX_CLASSES, fit_shipped.MAX_IMAGES
    return {own.data.name: own for own in fitting.load(folders.values(), encoder, *limits)}


@pytest.fixture(scope="module")
def sets(folders, encoder):
    return {n: embedded.embed(n, layouts.load(p, 0), encoder)[0] for n, p in folders.items()}


def four_cases(data):
    """The outcomes of each case, with the draws of `owcl eval`."""
    for case in (FewShotCase.of(text, data) for text in STUDY):
        draws = (random.Random(f"0 {case} {n}") for n in range(8 if case.images else 3))
        trials = [Trial(data, *case.draw(data, rng)) for rng in draws]
        yield [experiments.outcome(t, methods.METHODS["weighed"](t, Statistics())) for t in trials]


def test_each_set_is_classified_by_a_head_that_was_fitted_without_it(sets, training):
    found = {}
    for name, data in sets.items():
        settings = fitting.HeadFit(
            [own for n, own in training.items() if n != name]
        ).without_adaptation
        cases = list(four_cases(replace(data, profile=replace(data.profile, settings=settings))))
        keys = "open_set_accuracy", "known_named_rightly", "unknown_flagged"
        means = [metrics.spread([metrics.figures([draw]) for draw in case]) for case in cases]
        rows = [
            (
                draw.answers.confidences,
                draw.right,
                metrics.balancing_weights(draw.known) / len(case),
            )
            for case in cases
            for draw in case
        ]
        error = metrics.calibration_error(*map(np.concatenate, zip(*rows, strict=True)))
        found[name] = [*(np.mean([case[key]["mean"] for case in means]) for key in keys), error]
        print(f"{name}: accuracy, recall, rejected, calibration error {np.round(found[name], 3)}")
    twelve = np.mean([found[name] for name in ("handheld", "turntable", "cifar100")], axis=0)
    print(f"the twelve cases: {twelve.round(3)}")
    assert min(rejected for _, _, rejected, _ in found.values()) >= 0.75
    assert twelve[0] >= 0.795
    assert max(error for *_, error in found.values()) < 0.08


def test_half_of_the_tools_are_recognised_from_their_names(sets, training, default_bundle):
    data, encoder, found = sets["tools"], TextEncoder.of(default_bundle), []
    others = [own.word_rows for name, own in training.items() if name != "tools"]
    coefficients = WordCoefficients(*regression.fit(regression.join(others)))
    texts, truth = {name: encoder.embed(name) for name in data.names}, data.labels[data.test]
    for draw in range(20):
        names = random.Random(draw).sample(data.names, len(data.names) // 2)
        described = np.stack([texts[name] for name in names])
        classifier = words.fit(names, described, default_bundle.vocabulary, coefficients)
        answers = methods.ask(Head(threshold=0, words=classifier), data, data.test)
        known = np.isin(np.array(data.names)[truth], names)
        found.append(metrics.figures([metrics.Outcome(answers, data.test, truth, known, truth)]))
    means = {key: round(value["mean"], 3) for key, value in metrics.spread(found).items()}
    print(means)
    assert means["open_set_accuracy"] >= 0.75


@pytest.mark.parametrize(("name", "error"), [("turntable", 0.17), ("tools", 0.09), ("lmo", 0.10)])
def test_the_figures_in_status_are_close_to_a_later_session(
    sets, name, error, default_bundle, tmp_path, monkeypatch
):
    """The two halves of the training images are taught a day apart, and the test images follow."""
    data, errors = sets[name], []
    for draw in range(4):
        binding.bind(state := State(tmp_path / str(draw)), default_bundle)
        handler = RequestHandler(state)
        taught = random.Random(draw).sample(range(len(data.names)), len(data.names) // 2)
        for day in range(2):
            assert handler.answer(requests.GetStatus()).expected_recognised is None
            monkeypatch.setattr(learner.time, "time", lambda day=day: 86_400.0 * day)
            for label in taught:
                own = np.array_split(data.train[data.labels[data.train] == label], 2)[day]
                rows = data.embeddings[own].tolist()
                handler.answer(
                    requests.Teach(data.names[label], embeddings=rows, more=label != taught[-1])
                )
        status, truth = handler.answer(requests.GetStatus()), data.labels[data.test]
        answers = methods.ask(handler.learner.head, data, data.test)
        is_right = answers.accepted & (answers.nearest == truth)
        recall = np.mean([is_right[truth == label].mean() for label in taught])
        false = np.mean([answers.accepted[truth == n].mean() for n in set(truth) - set(taught)])
        expected = status.expected_recognised, status.expected_false_names
        print(f"{name}: expected {expected}, found ({recall:.3f}, {false:.3f})")
        errors.append(np.subtract(expected, (recall, false)))
    assert np.abs(np.mean(errors, axis=0)).max() <= min(error + TOLERANCE, 0.15)
