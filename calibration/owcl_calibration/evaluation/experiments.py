"""An experiment is one protocol on one data set: drawn several times, and run with every method."""

import logging
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from owcl_calibration.evaluation import methods, protocols
from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_calibration.evaluation.metrics import Outcome
from owcl_calibration.evaluation.protocols import FewShotCase, Task
from owcl_calibration.evaluation.trial import Answers, Trial
from owcl_stream.domain.arrays import Flags
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.head.statistics import Statistics
from owcl_stream.tools import output
from owcl_stream.tools.jobs import EvaluationJob

_FEW_SHOT_DRAWS, _FULL_DATA_DRAWS = 8, 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Experiment:
    data: EmbeddedDataset
    protocol: str
    draws: list[list[Trial]]


@dataclass(frozen=True)
class ExperimentResult:
    data: EmbeddedDataset
    protocol: str
    draws: int
    tasks: list[dict[str, int]]  # the sizes of the first draw's tasks
    outcomes: dict[str, list[list[Outcome]] | None]  # by method, draw and task


def plan(data: EmbeddedDataset, job: EvaluationJob) -> Iterator[Experiment]:
    """The draws depend on the seed, the protocol and the data, and on nothing else in the run."""

    def drawn(name: str, draw: Callable[[random.Random], list[Task]], draws: int) -> Experiment:
        trials = []
        for number in range(job.draws or draws):
            tasks = draw(rng := random.Random(f"{job.seed} {name} {number}"))
            trials.append(chain(data, tasks, _unlabelled(data, tasks[-1], job.unlabelled, rng)))
        return Experiment(data, name, trials)

    for case in _cases(data, job):
        draws = _FEW_SHOT_DRAWS if case.images else _FULL_DATA_DRAWS
        yield drawn(str(case), partial(case.draw, data), draws)
    for name in job.scenarios:
        yield drawn(name, partial(protocols.scenario, name, data, job.tasks), _FULL_DATA_DRAWS)


def _unlabelled(data: EmbeddedDataset, last: Task, size: int, rng: random.Random) -> list[int]:
    """Training pictures of the taught classes and of half of the others, which thus return."""
    others = np.setdiff1d(data.labels, data.labels[last.taught]).tolist()
    new = rng.sample(others, len(others) // 2)
    pool = data.train[~np.isin(data.labels[data.train], new)].tolist()
    return rng.sample(pool, min(size, len(pool)))


def chain(data: EmbeddedDataset, tasks: Sequence[Task], unlabelled: Sequence[int]) -> list[Trial]:
    trials: list[Trial] = []
    for task in tasks:
        trials.append(Trial(data, task, unlabelled, trials[-1] if trials else None, tasks[-1]))
    return trials


def _cases(data: EmbeddedDataset, job: EvaluationJob) -> list[FewShotCase]:
    texts = job.cases or ([] if job.scenarios else protocols.STUDY)
    wanted = list(dict.fromkeys(FewShotCase.of(text, data) for text in texts))
    too_large = [case for case in wanted if not case.fits(data)]
    if too_large and (job.cases or too_large == wanted):
        cause = f"{data.name} has too few classes to teach {too_large[0].classes}"
        raise OwclError(f"{cause} and leave one unknown", "add classes, or give a smaller --case")
    return [case for case in wanted if case not in too_large]


def run(experiment: Experiment, chosen: Mapping[str, methods.Method]) -> ExperimentResult:
    data, draws = experiment.data, experiment.draws
    log.info("%s, %s: %s", data.name, experiment.protocol, count(len(draws), "draw"))
    outcomes: dict[str, list[list[Outcome]] | None] = {}
    with output.progress() as bar:
        for name, method in chosen.items():  # one at a time, which keeps its projection cached
            progress = bar.add_task(name, total=sum(map(len, draws)))
            statistics = Statistics()
            found: list[list[Outcome]] = [[] for _ in draws]
            for trials, tasks in zip(draws, found, strict=True):
                for trial in trials:
                    if answers := method(trial, statistics):
                        tasks.append(outcome(trial, answers))
                    bar.advance(progress)
            outcomes[name] = found if [*map(len, found)] == [*map(len, draws)] else None
            bar.remove_task(progress)
    first = [sizes(len(trial.classes), len(trial.task.taught), trial.known) for trial in draws[0]]
    return ExperimentResult(data, experiment.protocol, len(draws), first, outcomes)


def outcome(trial: Trial, answers: Answers) -> Outcome:
    labels, task = trial.data.labels, trial.task
    truth, seen = labels[task.asked], np.unique(labels[list(trial.unlabelled)])
    return Outcome(answers, task.asked, truth, trial.known, np.unique(labels[task.new]), seen)


def sizes(classes: int, images: int, known: Flags) -> dict[str, int]:
    return {
        "taught_classes": classes,
        "taught_images": images,
        "known_images": int(known.sum()),
        "unknown_images": int((~known).sum()),
    }
