"""Running an evaluation in the calibration package's process, and tabulating its results."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from owcl_stream.protocol import process
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL, Bundle
from owcl_stream.services.learner import binding
from owcl_stream.storage.state import State
from owcl_stream.tools.jobs import EvaluationJob, Figures

_COLUMNS = {
    "accuracy": "open_set_accuracy",
    "recall": "known_named_rightly",
    "rejected": "unknown_flagged",
    "if new": "new_unknowns_rejected",
    "hindsight": "hindsight_accuracy",
    "AUROC": "auroc",
    "FPR95": "fpr_at_95_tpr",
}


def find_bundle(
    folder: Path | None, model: str | None, is_stock: bool, blocks: list[int], size: int | None
) -> tuple[Bundle, str | None]:
    """The bundle to evaluate, and the folder of the state if one is tested."""
    if folder:
        (state := State(folder)).check_exists()
        return binding.bundle_for(state, model), str(state.folder)
    model = model or DEFAULT_MODEL
    return locate.stock(model, blocks, size) if is_stock else locate.bundle(model), None


def run(job: EvaluationJob) -> dict[str, Any]:
    return msgspec.json.decode(process.call("owcl_calibration.evaluation", job))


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
    if len(results["results"]) > 1:
        rows = [_row(name, means or {}) for name, means in results["mean"].items()]
        yield f"mean of the {len(results['results'])}", rows


def _row(method: str, means: Figures) -> dict[str, str]:
    cells = {heading: means.get(key) for heading, key in _COLUMNS.items()}
    return {"method": method} | {k: "n/a" if v is None else f"{v:.3f}" for k, v in cells.items()}
