"""`owcl replay`."""

import logging
import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from owcl_stream.cli import options
from owcl_stream.sources.core50 import Core50
from owcl_stream.sources.spec import check_fps
from owcl_stream.tools import download, output
from owcl_stream.tools.replay import plan, report
from owcl_stream.tools.replay.replay_run import ReplayRun

_LABELS_PER_VIDEO = 2

log = logging.getLogger(__name__)


def replay(
    root: Annotated[Path, Argument(help="CORe50, or data in its layout: a folder or a zip.")],
    operator: Annotated[
        Literal["auto", "late", "none"],
        Option(help="Simulate labels during playback (auto) or after it (late), or give your own."),
    ] = "auto",
    classes: Annotated[plan.Level, Option(help="What counts as a class.")] = "object",
    budget: Annotated[
        int | None,
        Option(
            min=0,
            help="The maximum number of labels.",
            show_default=f"{_LABELS_PER_VIDEO} per taught object and session",
        ),
    ] = None,
    review: Annotated[
        bool, Option(help="Spend the labels that the inbox leaves over on the review.")
    ] = True,
    teach_session: Annotated[
        list[int] | None,
        Option(metavar="N", help="A session to teach. Repeatable.", show_default="the rest"),
    ] = None,
    test_session: Annotated[
        list[int] | None,
        Option(metavar="N", help="A session to test on. Repeatable.", show_default="3, 7, 10"),
    ] = None,
    seed: Annotated[int, Option(help="The random seed of the untaught classes and the order.")] = 0,
    fps: Annotated[float | None, Option(help="Play the teaching sessions at this rate.")] = None,
    fetch: Annotated[bool, Option("--download", help="Download CORe50 to ROOT if absent.")] = False,
    url: options.UrlOption = None,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Teach this state.", show_default="a temporary one")
    ] = None,
    model: options.ModelOption = None,
    whole_frame: Annotated[
        bool,
        Option("--whole-frame/--objects", help="Each frame of CORe50 is a crop of one object."),
    ] = True,
    device: options.DeviceOption = "auto",
    head: options.HeadOption = None,
    strictness: options.StrictnessOption = None,
    compare: Annotated[
        bool, Option(help="Repeat with the published head, unless --state is given.")
    ] = True,
    as_json: options.JsonOption = False,
) -> None:
    """Teach the pipeline while CORe50 plays, and test it on other sessions."""
    data = Core50(root := download.fetch("core50" if fetch else None, root, url))
    script = plan.make(data, classes, teach_session or [], test_session or [], seed)
    budget = _LABELS_PER_VIDEO * len(script.teaching) if budget is None else budget
    budget = 0 if operator == "none" else budget
    is_late, fps = operator == "late", check_fps(fps)
    run = ReplayRun(root, data, script, model, device, budget, is_late, fps, whole_frame, review)
    outcome, published = run.play(state, head, strictness), None
    fields = {"classes": classes, "seed": seed, **outcome.conditions, **outcome.figures}
    if is_text := output.prints_text(as_json):
        output.say(f"{fields['model']} in {fields['precision']} on {fields['provider']}")
        output.say(f"by {classes}: {len(script.taught)} taught, {len(script.withheld)} withheld")
        output.rows([], report.table([outcome.figures], budget), as_json)
    if compare and budget and not state and head != "published":
        if not is_text:  # the output is one JSON line, which includes the comparison
            log.info("%s", report.headline(outcome.figures))
        log.info("playing it again with the published head; --no-compare leaves this out")
        published = run.play(None, "published", None).figures
    if published or not is_text:
        table = report.table([outcome.figures, *filter(None, [published])], budget)
        output.rows([fields | {"compared_with": published}], table, as_json)
    log.info(
        "the paper does not teach from a stream; for its protocol, run `owcl eval %s --scenario "
        "kiro --method published`",
        shlex.quote(str(root)),
    )
    output.finish(outcome.damaged)
