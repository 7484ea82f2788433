"""`owcl doctor`."""

from typing import Annotated

import typer

from owcl_stream.cli.options import DeviceOption, JsonOption, ModelOption, StateOption
from owcl_stream.domain.errors import OwclError
from owcl_stream.storage.state import State
from owcl_stream.tools.doctor import bundles, cameras, devices, disk, libraries, states
from owcl_stream.tools.doctor.finding import from_error, guarded, report


def doctor(
    source: Annotated[
        list[str] | None,
        typer.Option(
            metavar="S",
            help="A source to take a frame from. Repeatable.",
            show_default="those of `run` in the configuration, or the cameras that are plugged in",
        ),
    ] = None,
    state: StateOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Say what is wrong with this machine's set-up, and how to mend it. It changes nothing."""
    try:
        place = State(state)
        held, of_store = states.store(place)
    except (OwclError, OSError) as error:
        place, held = None, None
        of_store = from_error("state", error, "check --state, and run owcl as its owner")
    tried = devices.try_each(device)
    findings = [
        *guarded("libraries", libraries.check()),
        *guarded("providers", devices.check(device, tried)),
        *guarded("bundle", bundles.check(model, held, tried)),
        *guarded("cameras", cameras.check(source or [], place)),
        of_store,
    ]
    if place:
        findings += guarded("state", states.head(place, held))
        findings += guarded("state", states.permissions(place))
        findings += guarded("disk", disk.check(place.folder))
    raise typer.Exit(report(findings, as_json))
