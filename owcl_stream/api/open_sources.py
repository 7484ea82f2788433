"""Which of a running pipeline's sources a `--source` stands for."""

from owcl_stream.api.client import Client
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Heartbeat
from owcl_stream.protocol import replies, requests, sockets
from owcl_stream.sources import naming, pushed
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State

_TIMEOUT_S = 30


def reading(spec: SourceSpec, state: State) -> list[Heartbeat]:
    """The sources that read from the same camera, stream or file."""
    if spec.where.startswith(pushed.SCHEMES):  # it takes keys to open one that is on the network
        identity = spec.where
    else:
        identity = naming.identity(spec, naming.open_even_if_absent(spec))
    request = requests.FindSource(identity)
    found = sockets.ask(state.address("control"), request, replies.Sources, _TIMEOUT_S)
    return [status.heartbeat for status in found.sources]


def name_of(spec: SourceSpec, state: State) -> str | None:
    """The source to record through, or None if the pipeline does not hold this one open."""
    written = spec.name or spec.where
    is_a_name = any(beat.source == written for beat in Client(state.folder).sources())
    if is_a_name and not (spec.name or spec.is_on_disk):
        return written
    beats = reading(spec, state)
    if is_a_name and all(beat.source != written for beat in beats):
        raise OwclError(
            f"the pipeline's source {written} is not what that name stands for here; give the "
            "address or the full path"
        )
    names = [beat.source for beat in beats if beat.state != "ended" and not beat.failed]
    if names[1:] and written not in names:
        raise OwclError(f"the pipeline reads it as {' and '.join(names)}; give one of these names")
    return written if written in names else next(iter(names), None)
