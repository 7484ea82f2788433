"""`owcl bench`."""

from typing import Annotated

from typer import Option

from owcl_stream.cli.options import DeviceOption, JsonOption, ModelOption
from owcl_stream.tools import output
from owcl_stream.tools.bench import suite


def bench(
    part: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help=f"One of {', '.join(suite.PARTS)}. Repeatable.",
            show_default="all except scaling and soak",
        ),
    ] = None,
    frames: Annotated[
        int | None,
        Option(min=16, max=10_000, help="Frames per timing.", show_default="64; 1024 on a GPU"),
    ] = None,
    rounds: Annotated[int, Option(min=1, max=20, help="Repetitions of each timing.")] = 3,
    model: ModelOption = None,
    whole_frame: Annotated[
        bool, Option("--whole-frame", help="Leave out the parts `objects` and `stills`.")
    ] = False,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Measure speed, latency and memory against baselines and targets."""
    setup, figures = suite.measure(
        part or suite.usual_parts(whole_frame), model, device, frames, rounds
    )
    report = setup | {"figures": [figure.as_fields() for figure in figures]}
    output.rows([report], (figure.as_row() for figure in figures), as_json)
