"""All of the doctor's checks, in the order of the report."""

from collections.abc import Iterator
from pathlib import Path

from owcl_stream.domain.errors import OwclError
from owcl_stream.runtime.selection import Device
from owcl_stream.storage.state import State
from owcl_stream.tools.doctor import boards, bundles, cameras, devices, disk, libraries, states
from owcl_stream.tools.doctor.finding import Finding, from_error, guarded


def run_all(
    folder: Path | None,
    model: str | None,
    device: Device,
    sources: list[str],
    whole_frame: bool | None,
    is_thorough: bool,
) -> Iterator[Finding]:
    try:
        state = State(folder)
        summary, store_finding = states.check_store(state)
    except (OwclError, OSError) as error:
        state, summary = None, None
        store_finding = from_error("state", error, "check --state, and run owcl as its owner")
    outcomes = devices.probe_providers(device)
    yield from guarded("libraries", libraries.check())
    yield from guarded("libraries", boards.check())
    yield from guarded("providers", devices.check(device, outcomes))
    yield from guarded("bundle", bundles.check(model, summary, outcomes, whole_frame, is_thorough))
    yield from guarded("cameras", cameras.check(sources, state))
    yield store_finding
    if state:
        yield from guarded("state", states.check_head(state, summary))
        yield from guarded("state", states.check_permissions(state))
        yield from guarded("disk", disk.check(state.folder))
