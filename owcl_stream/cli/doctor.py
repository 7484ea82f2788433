"""`owcl doctor`."""

from typing import Annotated

from typer import Exit, Option

from owcl_stream.cli.options import DeviceOption, JsonOption, ModelOption, StateOption
from owcl_stream.tools.doctor import checks, finding


def doctor(
    source: Annotated[
        list[str] | None,
        Option(
            metavar="S",
            help="A source to test. Repeatable.",
            show_default="those of `run` in the configuration, or the connected cameras",
        ),
    ] = None,
    state: StateOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Check this machine's setup, and say how to fix each problem. It changes nothing."""
    raise Exit(finding.report(checks.run_all(state, model, device, source or []), as_json))
