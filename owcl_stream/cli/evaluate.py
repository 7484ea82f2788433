"""`owcl eval`. The work is the calibration package's, in a child process."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from owcl_stream.cli import workstation
from owcl_stream.cli.options import BlockOption, DeviceOption, JsonOption, ModelOption, SizeOption
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import process
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.services.learner import binding
from owcl_stream.storage.state import State
from owcl_stream.tools import output
from owcl_stream.tools.jobs import REPORT, RESULTS, Adapter, EvaluationJob, Recipe, Sessions

_SCENARIOS = ("cino", "ciro", "kino", "kiro", "split", "sets")
_CASE = re.compile(r"([1-9][0-9]{0,8}|half)x([1-9][0-9]{0,8}|all)")
_COLUMNS = {
    "accuracy": "open_set_accuracy",
    "named": "known_named_rightly",
    "flagged": "unknown_flagged",
    "hindsight": "hindsight_accuracy",
    "AUROC": "auroc",
    "FPR95": "fpr_at_95_tpr",
}

log = logging.getLogger(__name__)


def eval(
    data: Annotated[
        list[Path], typer.Argument(help="Folders of classes, CORe50 or CIFAR-100; one or several.")
    ],
    case: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KxN",
            help="Teach K classes with N images each. Repeatable.",
            show_default="2x10, 5x10, halfx5, halfxall",
        ),
    ] = None,
    scenario: Annotated[
        list[str] | None,
        typer.Option(metavar="|".join(_SCENARIOS), help="Teach task by task. Repeatable."),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Measure this method. Repeatable.", show_default="all but pro-kt"
        ),
    ] = None,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Add the ablations of published, or of pro-kt.")
    ] = False,
    draws: Annotated[
        int | None,
        typer.Option(
            min=1, help="How often to draw.", show_default="8; 3 where all images are taught"
        ),
    ] = None,
    tasks: Annotated[
        int | None, typer.Option(min=1, help="Of a scenario.", show_default="to suit the data")
    ] = None,
    unlabelled: Annotated[
        int, typer.Option(min=1, help="Training images that `adapted` sees without labels.")
    ] = 400,
    seed: Annotated[int, typer.Option(help="Of every draw and split.")] = 0,
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Teach nothing, and test the head of this state."),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help=f"Where {RESULTS} and {REPORT} go.")
    ] = Path("owcl-eval"),
    fetch: workstation.DownloadOption = None,
    url: workstation.UrlOption = None,
    classes: workstation.LevelOption = "object",
    teach_session: workstation.TeachSessionOption = None,
    test_session: workstation.TestSessionOption = None,
    finetune: Annotated[
        Adapter | None, typer.Option(help="Fine-tune the model on each draw's first task.")
    ] = None,
    epochs: workstation.EpochsOption = None,
    batch: workstation.BatchOption = None,
    learning_rate: workstation.RateOption = None,
    model: ModelOption = None,
    block: BlockOption = None,
    size: SizeOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Measure how well the head names what it was taught and flags the rest, beside its rivals."""
    workstation.check_installed()
    cases = [one.lower().replace("×", "x") for one in case or []]
    scenarios = list(dict.fromkeys(one.lower() for one in scenario or []))
    if wrong := [one for one in cases if not _CASE.fullmatch(one)]:
        raise OwclError(f"{wrong[0]!r} is no case; give classes x images, as in 5x10 or halfxall")
    if wrong := [one for one in scenarios if one not in _SCENARIOS]:
        raise OwclError(f"there is no scenario {wrong[0]!r}; use {', '.join(_SCENARIOS)}")
    if tasks and not scenarios:
        raise OwclError("only a scenario has several tasks; add --scenario, or leave out --tasks")
    if state and (cases or scenarios or method or ablations or draws or finetune or block or size):
        raise OwclError(
            "--state tests that state's head as it is; leave out --case, --scenario, --method, "
            "--ablations, --draws, --finetune, --block and --size"
        )
    if "sets" in scenarios and (len(data) < 2 or cases or tasks or len(scenarios) > 1):
        raise OwclError(
            "--scenario sets makes a task of each data set; give two or more, and no --tasks, "
            "--case or other --scenario"
        )
    has_bank = any(one.startswith("pro-kt") for one in method or [])
    if has_bank and finetune:
        raise OwclError("Pro-KT keeps the model frozen; measure it without --finetune")
    if (epochs or batch or learning_rate) and not (has_bank or finetune):
        raise OwclError("nothing is trained here; add --finetune or --method pro-kt")
    if fetch and len(data) > 1:
        raise OwclError("--download fetches one data set; give one path for it")
    roots = [path.expanduser() for path in data]
    workstation.check_paths(roots, fetch, out, state)
    if place := state and State(state):
        place.check_exists()
        bundle = binding.bundle_for(place, model)
    elif has_bank or finetune or block or size:
        bundle = locate.stock(model or DEFAULT_MODEL, block or [], size)
    else:
        bundle = locate.bundle(model or DEFAULT_MODEL)
    job = EvaluationJob(
        data=[workstation.fetched(one, fetch, url) for one in roots],
        bundle=str(bundle.folder),
        device=device,
        out=str(out.expanduser()),
        state=str(place.folder) if place else None,
        cases=cases,
        scenarios=scenarios,
        methods=method or [],
        ablations=ablations,
        draws=draws,
        tasks=tasks,
        unlabelled=unlabelled,
        seed=seed,
        sessions=Sessions(classes, teach_session or [], test_session or []),
        finetune=finetune,
        recipe=Recipe(epochs, batch, learning_rate),
    )
    figures = msgspec.json.decode(process.call("owcl_calibration.evaluation", job))
    if output.is_for_people(as_json):
        for title, lines in _tables(figures):
            output.say(f"\n{title}")
            output.rows([], lines, as_json)
    else:
        output.print_json(figures)
    log.info("the report is %s", Path(job.out, REPORT))
    output.finish(len(figures["skipped"]))


def _tables(figures: dict[str, Any]) -> Iterator[tuple[str, list[dict[str, str]]]]:
    for result in figures["results"]:
        lines = []
        for name, found in result["methods"].items():
            overall = found["overall"] if found else {}
            line = _line(name, {key: one["mean"] for key, one in overall.items()})
            if found and (deviation := overall["open_set_accuracy"]["sd"]) is not None:
                line["accuracy"] += f" ± {deviation:.3f}"
            lines.append(line)
        yield f"{result['data']}, {result['protocol']}", lines
    if len(figures["results"]) > 1:
        lines = [_line(name, means or {}) for name, means in figures["mean"].items()]
        yield f"mean of the {len(figures['results'])}", lines


def _line(method: str, means: dict[str, float | None]) -> dict[str, str]:
    cells = {heading: means.get(key) for heading, key in _COLUMNS.items()}
    return {"method": method} | {k: "n/a" if v is None else f"{v:.3f}" for k, v in cells.items()}
