"""The evaluated methods that train in torch: HoliTrans's first task, and Pro-KT."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from owcl_calibration.datasets.cropping import whole_frame_mode
from owcl_calibration.evaluation.experiments import Experiment, chain
from owcl_calibration.evaluation.methods import PRO_KT, Method, accepting_all
from owcl_calibration.evaluation.trial import Answers, Trial
from owcl_calibration.training import bank, first_task, loop
from owcl_calibration.training.torch_encoder import TorchEncoder
from owcl_stream.domain.arrays import Floats, Ints
from owcl_stream.runtime import shipped
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.tools.jobs import Adapter, EvaluationJob

# Maps the tasks' thresholds (T,) and each test picture's task (N,) to each picture's threshold.
_ThresholdRule = Callable[[Floats, Ints], Floats]


@dataclass(frozen=True)
class _Stage:
    """Pro-KT after one task."""

    bank: bank.PromptBank
    encoder: TorchEncoder  # with no bank, the next task trains it further, in place
    tasks: Ints  # by class, the last task that taught it; if none did, −1, which indexes the latest
    logits: Floats  # of the test pictures


class Trainer:
    def __init__(self, bundle: Bundle, job: EvaluationJob) -> None:
        device, mode = loop.torch_device(job.device), whole_frame_mode(bundle)
        self._run = loop.TrainingRun(job.recipe, str(job.seed), device, mode=mode)
        self._encoder = TorchEncoder.of(bundle).to(self._run.device)
        self._stages = {has: WeakKeyDictionary[Trial, _Stage | None]() for has in (False, True)}

    def finetuned(self, experiment: Experiment, method: Adapter) -> Experiment:
        """The same draws, each over the embeddings of a model tuned on its first task."""
        draws = [self._finetuned(draw, method) for draw in experiment.draws]
        return replace(experiment, draws=draws)

    def pro_kt(self) -> dict[str, Method]:
        """The method and its ablations. Those with a bank are trained only once."""
        variants = [
            self._method(lambda thresholds, tasks: thresholds[tasks]),
            self._method(lambda thresholds, _: thresholds[-1]),
            self._method(None),
            self._method(lambda thresholds, tasks: thresholds[tasks], has_prompts=False),
            self._method(lambda thresholds, _: thresholds.mean()),
        ]
        return dict(zip(PRO_KT, variants, strict=True))

    def _finetuned(self, trials: list[Trial], method: Adapter) -> list[Trial]:
        data, first = trials[0].data, trials[0]
        pictures = [data.pictures[index] for index in first.task.new]
        encoder, _ = first_task.finetune(self._encoder, method, pictures, self._run)
        found = loop.embed(lambda crops, _: encoder(crops), data.pictures, encoder.size, self._run)
        profile = replace(data.profile, settings=shipped.general())  # as a tuned bundle gets
        tuned = replace(data, embeddings=found, profile=profile)
        return chain(tuned, [trial.task for trial in trials], first.unlabelled)

    def _method(self, rule: _ThresholdRule | None, has_prompts: bool = True) -> Method:
        def answer(trial: Trial, _: object) -> Answers | None:
            if not (stage := self._stage(trial, has_prompts)):
                return None
            data, learned = trial.data, stage.bank
            nearest = np.searchsorted(data.names, learned.names)[stage.logits.argmax(axis=1)]
            if not rule:
                return accepting_all(stage.logits.max(axis=1), nearest, data)
            tasks = stage.tasks[data.labels[trial.task.asked]]
            scores = stage.logits.max(axis=1) - rule(np.array(learned.thresholds), tasks)
            keys = learned.keys.unflatten(0, (-1, learned.shape.prompts)) if has_prompts else None
            plotted = None if keys is None else keys.cpu().numpy()
            return Answers(scores, nearest, scores > 0, 0.0, data.names, plotted)

        return answer

    def _stage(self, trial: Trial, has_prompts: bool) -> _Stage | None:
        if trial not in (stages := self._stages[has_prompts]):
            stages[trial] = self._learn(trial, has_prompts)
        return stages[trial]

    def _learn(self, trial: Trial, has_prompts: bool) -> _Stage | None:
        """None where a task has one class, as cross-entropy then teaches nothing."""
        data, new, asked = trial.data, trial.task.new, trial.task.asked
        before = (
            self._stage(trial.before, has_prompts)
            if trial.before
            else self._start(trial, has_prompts)
        )
        if not before or len(set(data.labels[new])) < 2:
            return None
        pictures = [data.pictures[index] for index in new]
        learned = bank.learn(
            before.bank, before.encoder, pictures, data.embeddings[new], self._run, has_prompts
        )
        tasks = before.tasks.copy()
        tasks[data.labels[new]] = len(before.bank.thresholds)
        pictures = [data.pictures[index] for index in asked]
        logits = bank.logits(learned, before.encoder, pictures, data.embeddings[asked], self._run)
        return _Stage(learned, before.encoder, tasks, logits)

    def _start(self, trial: Trial, has_prompts: bool) -> _Stage:
        encoder = self._encoder if has_prompts else self._encoder.unfrozen().to(self._run.device)
        empty = bank.PromptBank.empty(encoder, self._run.recipe.bank)
        return _Stage(empty, encoder, np.full(len(trial.data.names), -1), np.zeros(0))
