"""Running an evaluation in the calibration package's process, and tabulating its results."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from owcl_stream.domain.words import count
from owcl_stream.protocol import process
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL, Bundle
from owcl_stream.services.learner import binding
from owcl_stream.storage.state import State
from owcl_stream.tools import class_tables
from owcl_stream.tools.jobs import PRODUCT, DetectionJob, EvaluationJob, Figures

_COLUMNS = {
    "accuracy": "open_set_accuracy",
    "recall": "known_named_rightly",
    "rejected": "unknown_flagged",
    "if new": "new_unknowns_rejected",
    "hindsight": "hindsight_accuracy",
    "AUROC": "auroc",
    "FPR95": "fpr_at_95_tpr",
}
_CLASS_COLUMNS = {"AP50": "ap50", "precision": "precision", "recall": "recall", "F1": "f1"}
_DETECTION_COLUMNS = _CLASS_COLUMNS | {
    "hindsight": "hindsight_f1",
    "unknown": "boxed_as_unknown",
    "misnamed": "misnamed",
}


def find_bundle(
    folder: Path | None,
    model: str | None,
    is_stock: bool,
    blocks: list[int],
    size: int | None,
    raw_pixels: bool,
) -> tuple[Bundle, str | None]:
    """The bundle to evaluate, and the folder of the state if one is tested."""
    if folder:
        (state := State(folder)).check_exists()
        return binding.bundle_for(state, model), str(state.folder)
    model = model or DEFAULT_MODEL
    return locate.stock(model, blocks, size, raw_pixels) if is_stock else locate.bundle(model), None


def run(job: EvaluationJob | DetectionJob) -> dict[str, Any]:
    module = "evaluation.detection" if isinstance(job, DetectionJob) else "evaluation"
    return msgspec.json.decode(process.call(f"owcl_calibration.{module}", job))


def detection_tables(results: dict[str, Any]) -> Iterator[tuple[str, list[dict[str, str]]]]:
    """Yield a title and rows for each data set's classes, and for its methods."""
    for result in results["results"]:
        rows = [
            {"class": label, "objects": str(figures["objects"])} | _cells(figures, _CLASS_COLUMNS)
            for label, figures in result["methods"][PRODUCT]["classes"].items()
        ]
        yield f"{result['data']}, {PRODUCT} on each class", rows
        rows = [
            {"method": name} | _cells(method["overall"] | method["untaught"], _DETECTION_COLUMNS)
            for name, method in result["methods"].items()
        ]
        yield f"{result['data']}, {count(result['scored_images'], 'image')}", rows


def tables(results: dict[str, Any]) -> Iterator[tuple[str, list[dict[str, str]]]]:
    """Yield a title and rows for each experiment, and then for their mean."""
    for result in results["results"]:
        rows = []
        for name, measured in result["methods"].items():
            overall = measured["overall"] if measured else {}
            rows.append(_row(name, {key: value["mean"] for key, value in overall.items()}))
            if measured and (deviation := overall["open_set_accuracy"]["sd"]) is not None:
                rows[-1]["accuracy"] += f" ± {deviation:.3f}"
        yield f"{result['data']}, {result['protocol']}", rows
        if "by_class" in result:
            yield from class_tables.tables(result["by_class"])
    if len(results["results"]) > 1:
        rows = [_row(name, means or {}) for name, means in results["mean"].items()]
        yield f"mean of the {len(results['results'])}", rows


def _row(method: str, means: Figures) -> dict[str, str]:
    return {"method": method} | _cells(means, _COLUMNS)


def _cells(figures: Figures, columns: dict[str, str]) -> dict[str, str]:
    cells = {heading: figures.get(key) for heading, key in columns.items()}
    return {k: "n/a" if v is None else f"{v:.3f}" for k, v in cells.items()}
