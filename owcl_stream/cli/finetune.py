"""`owcl finetune`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from owcl_stream.cli import bank_options, options
from owcl_stream.domain.errors import OwclError
from owcl_stream.storage.state import State
from owcl_stream.tools import download, finetuning, jobs, output

log = logging.getLogger(__name__)


def finetune(
    out: Annotated[Path, Option(metavar="BUNDLE", help="The new bundle's folder.")],
    data: Annotated[
        Path | None,
        Argument(help="Class folders, CORe50 or CIFAR-100.", show_default="the state's samples"),
    ] = None,
    method: Annotated[jobs.Method, Option(help="The fine-tuning method.")] = "adaptformer",
    tuned: Annotated[
        int | None, Option(min=2, metavar="N", help="Classes to train on.", show_default="the rest")
    ] = None,
    left_out: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Classes held out.", show_default="a quarter, or the rest"),
    ] = None,
    tasks: Annotated[int, Option(min=1, help="For pro-kt: tasks to split the classes into.")] = 1,
    seed: Annotated[int, Option(help="The random seed of the splits and the training.")] = 0,
    epochs: options.EpochsOption = None,
    batch: options.BatchOption = None,
    learning_rate: options.RateOption = None,
    prompts: bank_options.PromptsOption = bank_options.DEFAULT.prompts,
    prompt_length: bank_options.LengthOption = bank_options.DEFAULT.prompt_length,
    top_k: bank_options.TopKOption = bank_options.DEFAULT.top_k,
    fetch: options.DownloadOption = None,
    url: options.UrlOption = None,
    classes: options.LevelOption = "object",
    teach_session: options.TeachSessionOption = None,
    test_session: options.TestSessionOption = None,
    state: options.StateOption = None,
    model: options.ModelOption = None,
    block: options.BlockOption = None,
    size: options.SizeOption = None,
    precision: options.PrecisionOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Fine-tune the model on your classes, export a bundle, and measure it."""
    jobs.check_installed()
    if not data:
        State(state).check_exists()
    data = data.expanduser() if data else State(state).folder
    out, precisions = out.expanduser().resolve(), options.parse_precisions(precision)
    jobs.check_paths([data], bool(fetch), out)
    if tasks > 1 and method != "pro-kt":
        raise OwclError(f"{method} is trained on one task", "leave out --tasks")
    bank = bank_options.shape(prompts, prompt_length, top_k, has_bank=method == "pro-kt")
    bundle = finetuning.find_bundle(data, out, model, block or [], size)
    job = jobs.FinetuneJob(
        data=str(download.fetch(fetch, data, url)),
        sessions=jobs.Sessions(classes, teach_session or [], test_session or []),
        bundle=str(bundle.folder),
        device=device,
        out=str(out),
        precisions=precisions,
        method=method,
        recipe=jobs.Recipe(epochs, batch, learning_rate, bank),
        tuned=tuned,
        left_out=left_out,
        tasks=tasks,
        seed=seed,
    )
    report = finetuning.run(job)
    output.rows([report], finetuning.table(report), as_json)
    if report.worse_on:
        log.warning("this is WORSE than the stock model on %s", " and on ".join(report.worse_on))
    log.info("the bundle is %s; `owcl migrate --model` moves a state to it", out)
    output.finish(len(report.skipped))
