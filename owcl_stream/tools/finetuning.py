"""Running fine-tuning in the calibration package's process, and tabulating its report."""

from pathlib import Path

import msgspec

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import process
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL, Bundle
from owcl_stream.storage.state import State
from owcl_stream.storage.store import read_setup
from owcl_stream.tools.jobs import MEASURES, FinetuneJob, FinetuneReport


def find_bundle(
    data: Path, out: Path, model: str | None, blocks: list[int], size: int | None
) -> Bundle:
    """The stock bundle to start from. If `data` is a state, the default is that state's model."""
    setup = read_setup(State(data).store) if data.is_dir() else None
    in_use = locate.reopen(setup.bundle).folder if setup else None
    stock = locate.stock(model or str(in_use or DEFAULT_MODEL), blocks, size)
    if out in (stock.folder, in_use):
        raise OwclError(f"the bundle {out} is still needed", "choose another --out", "in_use")
    return stock


def run(job: FinetuneJob) -> FinetuneReport:
    return msgspec.json.decode(process.call("owcl_calibration.finetune", job), type=FinetuneReport)


def table(report: FinetuneReport) -> list[dict[str, str]]:
    """Rows that compare the stock model with the fine-tuned one."""
    before, after = report.before, report.after
    compared = {
        "tuned": (before.tuned_classes, after.tuned_classes),
        "left out": (before.left_out_classes, after.left_out_classes),
        "tuned, by its own head": (before.tuned_classes, report.own_classifier),
    }
    rows = [
        (classes, measure, f"{old:.3f}", f"{new:.3f}", f"{new - old:+.3f}")
        for classes, (stock, tuned) in compared.items()
        for key, measure in MEASURES.items()
        if stock and tuned and (old := stock[key]) is not None and (new := tuned[key]) is not None
    ]
    old_ms, new_ms = before.ms_per_frame, after.ms_per_frame
    rows.append(("", "ms per frame", f"{old_ms:.0f}", f"{new_ms:.0f}", f"×{new_ms / old_ms:.2f}"))
    headings = "classes", "measure", "stock", report.method, "change"
    return [dict(zip(headings, row, strict=True)) for row in rows]
