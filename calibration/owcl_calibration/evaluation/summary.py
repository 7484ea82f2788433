"""The results as they are written to JSON."""

from collections.abc import Sequence
from typing import Any

from owcl_calibration.evaluation import metrics
from owcl_calibration.evaluation.experiments import ExperimentResult
from owcl_calibration.evaluation.metrics import Outcome
from owcl_calibration.evaluation.own_state import StateResult


def summarise(results: Sequence[ExperimentResult]) -> dict[str, Any]:
    entries: list[dict[str, Any]] = [
        {
            "data": result.data.name,
            "protocol": result.protocol,
            "draws": result.draws,
            "tasks": result.tasks,
            "methods": {name: draws and _method(draws) for name, draws in result.outcomes.items()},
        }
        for result in results
    ]
    for entry, result in zip(entries, results, strict=True):
        if isinstance(result, StateResult):
            entry["by_class"] = result.by_class
    names = results[0].outcomes
    means = {name: _mean([entry["methods"][name] for entry in entries]) for name in names}
    return {"results": entries, "mean": means}


def _method(draws: list[list[Outcome]]) -> dict[str, Any]:
    figures = [[metrics.figures(tasks[: n + 1]) for n in range(len(tasks))] for tasks in draws]
    return {
        "overall": metrics.spread([metrics.overall(tasks) for tasks in figures]),
        # Where sessions have gaps, a draw may have fewer tasks than another.
        "by_task": [metrics.spread(task) for task in zip(*figures, strict=False)],
    }


def _mean(entries: list[Any]) -> dict[str, float] | None:
    """The mean over experiments; None if the method missed one, as it is then not comparable."""
    if not all(entries):
        return None
    figures = [entry["overall"] for entry in entries]
    return {name: metrics.mean(overall[name]["mean"] for overall in figures) for name in figures[0]}
