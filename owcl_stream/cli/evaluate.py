"""`owcl eval`."""

import logging
import re
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from owcl_stream.cli import bank_options, options
from owcl_stream.domain.errors import OwclError
from owcl_stream.runtime.bundle import DEFAULT_FINDER
from owcl_stream.sources.datasets import boxed
from owcl_stream.tools import download, evaluation, jobs, output

_SCENARIOS = ("cino", "ciro", "kino", "kiro", "split", "sets")
_CASE = re.compile(r"([1-9][0-9]{0,8}|half)x([1-9][0-9]{0,8}|all)")
_BOXES = 10

_boxes_option = partial(Option, rich_help_panel="For data sets with boxes")

log = logging.getLogger(__name__)


def eval(
    data: Annotated[list[Path], Argument(help="Data sets: those of `owcl teach`, or CIFAR-100.")],
    case: Annotated[
        list[str] | None,
        Option(
            metavar="KxN",
            help="Teach K classes with N images each. Repeatable.",
            show_default="2x10, 5x10, halfx5, halfxall",
        ),
    ] = None,
    scenario: Annotated[
        list[str] | None, Option(metavar="|".join(_SCENARIOS), help="Teach in tasks. Repeatable.")
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A method to test. Repeatable.",
            show_default="all but pro-kt, ranpac and joint",
        ),
    ] = None,
    ablations: Annotated[
        bool, Option("--ablations", help="Add the ablations of `published` or `pro-kt`.")
    ] = False,
    draws: Annotated[
        int | None,
        Option(min=1, help="Random draws to average.", show_default="8; 3 if all is taught"),
    ] = None,
    tasks: Annotated[
        int | None, Option(min=1, help="Tasks per scenario.", show_default="depends on the data")
    ] = None,
    unlabelled: Annotated[int, Option(min=1, help="Unlabelled images given to `adapted`.")] = 400,
    seed: Annotated[int, Option(help="The random seed of the draws and splits.")] = 0,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Test the head of this state, and teach nothing.")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The report's folder.")] = Path("owcl-eval"),
    boxes: Annotated[
        int | None,
        _boxes_option(
            min=1, max=128, help="Boxes to teach of each class.", show_default=str(_BOXES)
        ),
    ] = None,
    peer: Annotated[
        str | None,
        _boxes_option(
            metavar="MODEL|none", help="The OWL-ViT to compare with.", show_default=DEFAULT_FINDER
        ),
    ] = None,
    fetch: options.DownloadOption = None,
    url: options.UrlOption = None,
    classes: options.LevelOption = "object",
    teach_session: options.TeachSessionOption = None,
    test_session: options.TestSessionOption = None,
    finetune: Annotated[
        jobs.Adapter | None, Option(help="Fine-tune the model on each draw's first task.")
    ] = None,
    epochs: options.EpochsOption = None,
    batch: options.BatchOption = None,
    learning_rate: options.RateOption = None,
    prompts: bank_options.PromptsOption = bank_options.DEFAULT.prompts,
    prompt_length: bank_options.LengthOption = bank_options.DEFAULT.prompt_length,
    top_k: bank_options.TopKOption = bank_options.DEFAULT.top_k,
    model: options.ModelOption = None,
    whole_frame: Annotated[
        bool, Option("--whole-frame", help="Judge each photo as one thing, without the finder.")
    ] = False,
    block: options.BlockOption = None,
    size: options.SizeOption = None,
    raw_pixels: Annotated[
        bool, Option("--raw-pixels", help="Do not normalise the pixels, as in HoliTrans's code.")
    ] = False,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Measure open-set accuracy or detection on a data set, and compare it with other methods."""
    jobs.check_installed()
    cases = [text.lower().replace("×", "x") for text in case or []]
    scenarios = list(dict.fromkeys(name.lower() for name in scenario or []))
    has_pro_kt = any(name.startswith("pro-kt") for name in method or [])
    if invalid := [text for text in cases if not _CASE.fullmatch(text)]:
        raise OwclError(f"{invalid[0]!r} is no case", "give classes x images: 5x10, or halfxall")
    if invalid := [name for name in scenarios if name not in _SCENARIOS]:
        raise OwclError(f"there is no scenario {invalid[0]!r}", f"use {', '.join(_SCENARIOS)}")
    if tasks and not scenarios:
        raise OwclError("--tasks applies only to a scenario", "add --scenario, or leave it out")
    changes_model = finetune or block or size or raw_pixels
    if state and (cases or scenarios or method or ablations or draws or changes_model):
        others = "--case, --scenario, --method, --ablations, --draws, --finetune, --block, --size"
        others += ", --raw-pixels"
        raise OwclError("--state tests the state's head unchanged", f"leave out {others}")
    if "sets" in scenarios and (len(data) < 2 or cases or tasks or len(scenarios) > 1):
        hint = "give two or more, and no --tasks, --case or other --scenario"
        raise OwclError("--scenario sets makes one task of each data set", hint)
    if has_pro_kt and finetune:
        raise OwclError("Pro-KT keeps the model frozen", "leave out --finetune")
    if (epochs or batch or learning_rate) and not (has_pro_kt or finetune):
        raise OwclError("the training options have no effect", "add --finetune or --method pro-kt")
    if fetch and len(data) > 1:
        raise OwclError("--download fetches one data set", "give one path for it")
    bank = bank_options.shape(prompts, prompt_length, top_k, has_pro_kt)
    roots = [path.expanduser() for path in data]
    jobs.check_paths(roots, bool(fetch), out, state)
    has_boxes = not fetch and any(map(boxed.read, roots))
    if has_boxes and whole_frame:
        raise OwclError("--whole-frame finds no boxes, so none can be scored", "leave it out")
    refused: dict[str, object] = {} if has_boxes and not state else {"boxes": boxes, "peer": peer}
    if has_boxes:
        refused |= {"case": case, "scenario": scenario, "method": method, "draws": draws}
        refused |= {"ablations": ablations, "finetune": finetune}
    if unused := [f"--{name}" for name, value in refused.items() if value]:
        kind = "a state" if state else f"a data set {'with' if has_boxes else 'without'} boxes"
        raise OwclError(f"{unused[0]} does not apply to {kind}", "leave it out")
    is_stock = bool(has_pro_kt or changes_model)
    bundle, state_folder = evaluation.find_bundle(
        state, model, is_stock, block or [], size, raw_pixels
    )
    if has_boxes:
        detection = jobs.DetectionJob(
            data=list(map(str, roots)),
            bundle=str(bundle.folder),
            device=device,
            out=str(out.expanduser()),
            state=state_folder,
            boxes=boxes or _BOXES,
            peer=None if state or peer == "none" else peer or DEFAULT_FINDER,
            seed=seed,
        )
        _run(detection, as_json)
        return
    job = jobs.EvaluationJob(
        data=[str(download.fetch(fetch, root, url)) for root in roots],
        bundle=str(bundle.folder),
        device=device,
        out=str(out.expanduser()),
        state=state_folder,
        whole_frame=whole_frame,
        cases=cases,
        scenarios=scenarios,
        methods=method or [],
        ablations=ablations,
        draws=draws,
        tasks=tasks,
        unlabelled=unlabelled,
        seed=seed,
        sessions=jobs.Sessions(classes, teach_session or [], test_session or []),
        finetune=finetune,
        recipe=jobs.Recipe(epochs, batch, learning_rate, bank),
    )
    _run(job, as_json)


def _run(job: jobs.EvaluationJob | jobs.DetectionJob, as_json: bool) -> None:
    results = evaluation.run(job)
    if output.prints_text(as_json):
        has_boxes = isinstance(job, jobs.DetectionJob)
        for title, rows in (evaluation.detection_tables if has_boxes else evaluation.tables)(
            results
        ):
            print()
            output.say(title)
            output.rows([], rows, as_json)
    else:
        output.print_json(results)
    log.info("the report is %s", Path(job.out, jobs.REPORT))
    output.finish(len(results["skipped"]))
