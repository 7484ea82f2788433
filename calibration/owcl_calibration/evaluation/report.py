"""The report: one self-contained HTML file, with its charts and pictures inline."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from owcl_calibration.datasets.picture import Picture
from owcl_calibration.evaluation import html, mistakes, plots
from owcl_calibration.evaluation.experiments import ExperimentResult
from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.crops import crop, padded
from owcl_stream.sources import images

_THUMBNAIL = 160


def render(figures: Mapping[str, Any], results: Sequence[ExperimentResult]) -> str:
    templates = html.templates()
    templates.filters |= {"thumbnail": _thumbnail, "svg": _svg}
    templates.globals |= {"max": max, "min": min}
    templates.tests["finite"] = math.isfinite
    colours = plots.colours(list(figures["mean"]))
    sections = [
        entry | {"short": Path(entry["data"]).name} | _section(result, entry["methods"], colours)
        for result, entry in zip(results, figures["results"], strict=True)
    ]
    return templates.get_template("report.html").render(figures, sections=sections, colours=colours)


def _section(
    result: ExperimentResult, methods: dict[str, Any], colours: dict[str, str]
) -> dict[str, Any]:
    outcomes = {
        name: [task for tasks in draws for task in tasks]
        for name, draws in result.outcomes.items()
        if draws
    }
    if not (first := next(iter(outcomes), None)):
        return {"first": None}
    accuracies = {
        name: [task["open_set_accuracy"] for task in methods[name]["by_task"]] for name in outcomes
    }
    banks = (draws[0][-1].answers.keys for draws in result.outcomes.values() if draws)
    return {
        "first": first,
        "bank": next((plots.bank(keys) for keys in banks if keys is not None), None),
        "roc": plots.roc(outcomes, colours),
        "by_task": plots.by_task(accuracies, colours),
        "histograms": plots.histograms(outcomes),
        "mistakes": mistakes.worst(result.data, outcomes[first]),
    }


def _thumbnail(picture: Picture) -> str:
    """The whole photo, as a data URL."""
    try:
        return html.data_url(
            "jpeg", images.encode(crop(padded(picture.image(), _THUMBNAIL), _THUMBNAIL), quality=80)
        )
    except OwclError:  # a file that has since been deleted must not stop the report
        return "data:,"


def _svg(text: str) -> str:
    return html.data_url("svg+xml", text.encode())
