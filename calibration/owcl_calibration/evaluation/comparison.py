"""Measuring a bundle with the robot's default head, on images that were not trained on."""

import random
import statistics
import time

import numpy as np

from owcl_calibration.evaluation import embedded, experiments, methods, metrics
from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_calibration.evaluation.protocols import Task
from owcl_calibration.evaluation.trial import Trial
from owcl_calibration.training.split import ClassSplit
from owcl_stream.head.base import Head
from owcl_stream.head.statistics import Statistics
from owcl_stream.perception.crops import crop
from owcl_stream.perception.encoder import Encoder
from owcl_stream.sources import photos
from owcl_stream.tools.jobs import MEASURES, Figures, Measured

_DRAWS = 8


def measure(encoder: Encoder, split: ClassSplit, seed: int) -> Measured:
    """Measure twice: with the tuned classes taught, and with half of the left-out classes."""
    data, _ = embedded.embed("the data", split.measured, encoder)
    left_out = None
    if half := len(split.left_out) // 2:
        rng = random.Random(seed)
        draws = [rng.sample(split.left_out, half) for _ in range(_DRAWS)]
        left_out = _figures([_trial(data, taught, split.left_out) for taught in draws])
    tuned = _figures([_trial(data, split.tuned, data.names)])
    return Measured(tuned, left_out, _ms_per_frame(encoder))


def measure_head(head: Head, encoder: Encoder, split: ClassSplit) -> Figures:
    data, _ = embedded.embed("the data", split.measured, encoder)
    trial = _trial(data, split.tuned, data.names)
    return _figures([trial], lambda *_: methods.ask(head, data, trial.task.asked))


def worse_on(before: Measured, after: Measured) -> list[str]:
    """The groups whose open-set accuracy fell; closed-set accuracy if no class is unknown."""
    pairs = {
        "the tuned classes": (before.tuned_classes, after.tuned_classes),
        "the classes left out": (before.left_out_classes, after.left_out_classes),
    }
    return [name for name, (old, new) in pairs.items() if _accuracy(new) < _accuracy(old)]


def _accuracy(figures: Figures | None) -> float:
    found = (figures[key] for key in ("open_set_accuracy", "closed_set_accuracy") if figures)
    return next((value for value in found if value is not None), 0)


def _trial(data: EmbeddedDataset, taught: list[str], asked: list[str]) -> Trial:
    names = np.array(data.names)[data.labels]
    lesson = data.train[np.isin(names[data.train], taught)]
    return Trial(data, Task(lesson, lesson, data.test[np.isin(names[data.test], asked)]))


def _figures(trials: list[Trial], method: methods.Method = methods.METHODS["weighed"]) -> Figures:
    sums = Statistics()
    found = [
        metrics.figures([experiments.outcome(trial, answers)])
        for trial in trials
        if len(trial.task.asked) and (answers := method(trial, sums))
    ]
    means = {key: metrics.mean(figures[key] for figures in found) for key in MEASURES}
    return {key: None if np.isnan(mean) else mean for key, mean in means.items()}


def _ms_per_frame(encoder: Encoder) -> float:
    times = []
    for frame in photos.simulated_video("coffee", 15):
        picture, start = crop(frame, encoder.size), time.perf_counter()
        encoder.embed([picture])
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)
