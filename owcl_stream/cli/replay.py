"""`owcl replay`."""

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
    run = ReplayRun(
        root, data, script, model, device, budget, operator == "late", check_fps(fps), whole_frame
    )
    outcomes = run.play_all(state, head, strictness, compare)
    chosen, *published = (outcome.figures for outcome in outcomes)
    fields = {"classes": classes, "seed": seed, **outcomes[0].conditions, **chosen}
    fields["compared_with"] = published[0] if published else None
    if output.prints_text(as_json):
        output.say(f"{fields['model']} in {fields['precision']} on {fields['provider']}")
        output.say(f"by {classes}: {len(script.taught)} taught, {len(script.withheld)} withheld")
    output.rows([fields], report.table([chosen, *published], budget), as_json)
    output.finish(outcomes[0].damaged)
