"""Starting the processes of a pipeline on a state."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.selection import Device
from owcl_stream.services.console.console_listener import ConsoleListener
from owcl_stream.services.learner import binding
from owcl_stream.services.supervisor.supervisor import Supervisor, supervise
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State


@contextmanager
def running(
    state: State,
    bundle: Bundle,
    device: Device,
    sources: list[SourceSpec],
    console: ConsoleListener | None = None,
    bridges: Mapping[str, object] | None = None,
    video: Path | None = None,
    **settings: Any,
) -> Iterator[Supervisor]:
    """Run a pipeline. `settings` are stored in the state; see `binding.bind`."""
    if not state.is_running():  # if it is, `supervise` has the clearer error
        binding.bind_if_room(state, bundle, **settings)
    console_settings = console.settings if console else None
    with supervise(state, bundle, device, sources, console_settings, bridges, video) as supervisor:
        if console:
            console.announce()  # now, as reading the first prediction starts the processes
        yield supervisor
