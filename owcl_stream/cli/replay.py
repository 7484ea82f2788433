"""A replay from its options to its report."""

import logging
import tempfile
from pathlib import Path
from typing import Annotated, Literal

import typer

from owcl_stream.cli.options import (
    DeviceOption,
    HeadOption,
    JsonOption,
    ModelOption,
    StrictnessOption,
)
from owcl_stream.domain.errors import OwclError
from owcl_stream.services.learner import binding
from owcl_stream.sources.core50 import Core50
from owcl_stream.sources.frame import printable
from owcl_stream.sources.spec import check_fps
from owcl_stream.storage.state import State
from owcl_stream.tools import download, output
from owcl_stream.tools.replay import plan, report
from owcl_stream.tools.replay.replay_run import ReplayRun

_LABELS_PER_TAKE = 2

log = logging.getLogger(__name__)


def replay(
    root: Annotated[Path, typer.Argument(help="CORe50, or data in its layout: a folder or a zip.")],
    operator: Annotated[
        Literal["auto", "late", "none"],
        typer.Option(
            help="Who labels: a simulated operator, as it plays or after; or you, through --state."
        ),
    ] = "auto",
    classes: Annotated[plan.Level, typer.Option(help="What counts as a class.")] = "object",
    budget: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="The most labels that the operator gives.",
            show_default=f"{_LABELS_PER_TAKE} for each taught object in each session",
        ),
    ] = None,
    teach_session: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="A session to teach. Repeatable.", show_default="the rest"),
    ] = None,
    test_session: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="A session to score. Repeatable.", show_default="3, 7, 10"),
    ] = None,
    seed: Annotated[int, typer.Option(help="Draws the untaught classes and the order.")] = 0,
    fps: Annotated[
        float | None, typer.Option(help="Play the teaching sessions at this rate, as if live.")
    ] = None,
    fetch: Annotated[
        bool, typer.Option("--download", help="Download CORe50 to ROOT if it is not there.")
    ] = False,
    url: Annotated[str, typer.Option(help="Where --download gets it.")] = download.CORE50.url,
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Teach this state.", show_default="a temporary one"),
    ] = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    head: HeadOption = None,
    strictness: StrictnessOption = None,
    compare: Annotated[
        bool, typer.Option(help="Play it again with the published head, unless --state is given.")
    ] = True,
    as_json: JsonOption = False,
) -> None:
    """Play CORe50 through the real pipeline while it is taught, and score it on other sessions."""
    if not (fetch or root.exists()):
        raise OwclError(f"{printable(root)} does not exist; check the path, or add --download")
    data = Core50(root := download.fetch(download.CORE50, root, url) if fetch else root)
    script = plan.make(data, classes, teach_session or [], test_session or [], seed)
    budget = _LABELS_PER_TAKE * len(script.teaching) if budget is None else budget
    budget = 0 if operator == "none" else budget
    fps = check_fps(fps)
    with tempfile.TemporaryDirectory(prefix="owcl-replay-") as scratch:
        place = State(state or Path(scratch, "own"))
        bundle = binding.bundle_for(place, model)
        rehearsal = ReplayRun(root, data, script, bundle, device, budget, operator == "late", fps)
        own, rival = rehearsal.play(place, head, strictness), None
        if compare and budget and not state and head != "published":
            log.info("once more, with the published head")
            rival = rehearsal.play(State(Path(scratch, "rival")), "published").figures
    beat = own.heartbeat
    figures = {
        "classes": classes,
        "taught": script.taught,
        "withheld": script.withheld,
        "teach_sessions": plan.sessions_of(script.teaching),
        "test_sessions": plan.sessions_of(script.scoring),
        "seed": seed,
        "model": bundle.manifest.origin,
        "provider": beat.provider,
        "precision": beat.precision,
        "budget": budget,
        **own.figures.as_fields(),
        "dropped": beat.dropped,
        "compared_with": rival and rival.as_fields(),
    }
    if output.is_for_people(as_json):
        output.say(f"{bundle.manifest.origin} in {beat.precision} on {beat.provider}")
        output.say(f"by {classes}: {len(script.taught)} taught, {len(script.withheld)} never")
    output.rows(
        [figures], report.side_by_side([own.figures, *filter(None, [rival])], budget), as_json
    )
    output.finish(own.damaged)
