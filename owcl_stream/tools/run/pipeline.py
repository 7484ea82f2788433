"""Opening the listeners and outputs of `owcl run`, and running the pipeline to its end."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any

from owcl_stream.api.running import running
from owcl_stream.runtime.selection import Device
from owcl_stream.services.console import console_listener
from owcl_stream.services.learner import binding
from owcl_stream.services.supervisor import endpoint, systemd
from owcl_stream.services.supervisor.prediction_writer import PredictionWriter
from owcl_stream.services.supervisor.supervisor import Supervisor
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.regions import Regions
from owcl_stream.storage.state import State

ConsoleOptions = tuple[str, int | None, str | None]  # host, port and token

_FLUSH_TIMEOUT_S = 1.0  # for the last lines of each output


def run(
    state: State,
    model: str | None,
    device: Device,
    sources: list[SourceSpec],
    regions: Regions,
    bridges: Mapping[str, object],
    console: ConsoleOptions | None,
    metrics: str | None,
    outputs: AbstractContextManager[list[PredictionWriter]],
    video: Path | None,
    settings: Mapping[str, Any],
) -> tuple[Supervisor, bool]:
    """Return the stopped supervisor, and whether the sources ended before any stop signal."""
    with ExitStack() as stack:
        enter = stack.enter_context
        # Ports first: a busy one must be reported before a model export that takes minutes.
        listener = enter(console_listener.opened(state, *console)) if console else None
        monitor = enter(endpoint.listen(metrics)) if metrics else None
        bundle, writers = binding.bundle_for(state, model), enter(outputs)
        supervisor = enter(
            running(state, bundle, device, sources, listener, bridges, video, **settings)
        )
        regions.save()  # it holds the key that the sources' names were derived from
        supervisor.writers = writers
        record = enter(endpoint.serving(monitor, supervisor, state)) if monitor else None
        for writer in writers:
            stack.callback(writer.close, _FLUSH_TIMEOUT_S)
        with suppress(KeyboardInterrupt):
            for prediction in supervisor.predictions(on_watch=systemd.Notifier(supervisor)):
                if record:
                    record(prediction)
            return supervisor, True
    return supervisor, False
