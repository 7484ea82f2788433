"""`owcl finetune`. The work is the calibration package's, in a child process."""

import logging
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from owcl_stream.cli import options, workstation
from owcl_stream.cli.options import BlockOption, DeviceOption, JsonOption, ModelOption, SizeOption
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import process
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.storage.state import State
from owcl_stream.storage.store import read_setup
from owcl_stream.tools import output
from owcl_stream.tools.jobs import (
    MEASURES,
    FinetuneJob,
    Method,
    Recipe,
    Report,
    Sessions,
)

log = logging.getLogger(__name__)


def finetune(
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The new bundle's folder.")],
    data: Annotated[
        Path | None,
        typer.Argument(
            help="A folder of classes, CORe50 or CIFAR-100.",
            show_default="what the state was taught",
        ),
    ] = None,
    method: Annotated[Method, typer.Option(help="What is trained.")] = "adaptformer",
    tuned: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="Classes to train on.", show_default="the rest"),
    ] = None,
    left_out: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Classes kept out of the training, to measure on.",
            show_default="a quarter, or the rest",
        ),
    ] = None,
    tasks: Annotated[
        int, typer.Option(min=1, help="How many tasks pro-kt cuts the classes into.")
    ] = 1,
    seed: Annotated[int, typer.Option(help="Of the splits and the training.")] = 0,
    epochs: workstation.EpochsOption = None,
    batch: workstation.BatchOption = None,
    learning_rate: workstation.RateOption = None,
    fetch: workstation.DownloadOption = None,
    url: workstation.UrlOption = None,
    classes: workstation.LevelOption = "object",
    teach_session: workstation.TeachSessionOption = None,
    test_session: workstation.TestSessionOption = None,
    state: options.StateOption = None,
    model: ModelOption = None,
    block: BlockOption = None,
    size: SizeOption = None,
    precision: options.PrecisionOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Train a small part of the model on your classes, make a bundle of it, and measure that."""
    workstation.check_installed()
    if not data:
        State(state).check_exists()
    data = data.expanduser() if data else State(state).folder
    out, precisions = out.expanduser().resolve(), options.chosen(precision)
    workstation.check_paths([data], fetch, out)
    if tasks > 1 and method != "pro-kt":
        raise OwclError(f"{method} is trained on one task; leave out --tasks")
    setup = read_setup(State(data).store) if data.is_dir() else None
    in_use = locate.again(setup.bundle).folder if setup else None
    stock = locate.stock(model or str(in_use or DEFAULT_MODEL), block or [], size)
    if out in (stock.folder, in_use):
        raise OwclError(f"the bundle {out} is still needed; choose another --out")
    job = FinetuneJob(
        data=workstation.fetched(data, fetch, url),
        sessions=Sessions(classes, teach_session or [], test_session or []),
        bundle=str(stock.folder),
        device=device,
        out=str(out),
        precisions=precisions,
        method=method,
        recipe=Recipe(epochs, batch, learning_rate),
        tuned=tuned,
        left_out=left_out,
        tasks=tasks,
        seed=seed,
    )
    report = msgspec.json.decode(process.call("owcl_calibration.finetune", job), type=Report)
    output.rows([report], _lines(report), as_json)
    if report.worse_on:
        log.warning("this is WORSE than the stock model on %s", " and on ".join(report.worse_on))
    log.info("the bundle is %s; `owcl migrate --model` moves a state to it", out)
    output.finish(len(report.skipped))


def _lines(report: Report) -> list[dict[str, str]]:
    before, after = report.before, report.after
    compared = {
        "tuned": (before.tuned_classes, after.tuned_classes),
        "left out": (before.left_out_classes, after.left_out_classes),
        "tuned, by its own head": (before.tuned_classes, report.own_classifier),
    }
    rows = [
        (classes, measure, f"{old:.3f}", f"{new:.3f}", f"{new - old:+.3f}")
        for classes, (olds, news) in compared.items()
        for key, measure in MEASURES.items()
        if olds and news and (old := olds[key]) is not None and (new := news[key]) is not None
    ]
    was, now = before.ms_per_frame, after.ms_per_frame
    rows.append(("", "ms a frame", f"{was:.0f}", f"{now:.0f}", f"×{now / was:.2f}"))
    headings = "classes", "measure", "stock", report.method, "change"
    return [dict(zip(headings, row, strict=True)) for row in rows]
