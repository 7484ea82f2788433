"""Finding the source of a running pipeline that a `--source` refers to."""

from owcl_stream.api.client import Client
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Heartbeat
from owcl_stream.protocol import replies, requests, sockets
from owcl_stream.sources import naming, pushed
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State

_TIMEOUT_S = 30


def matching_sources(spec: SourceSpec, state: State) -> list[Heartbeat]:
    """The heartbeats of the pipeline's sources that read this camera, stream or file."""
    if spec.where.startswith(pushed.SCHEMES):  # opening a tcp:// source would need keys
        identity = spec.where
    else:
        identity = naming.identity(spec, naming.open_even_if_absent(spec))
    request = requests.FindSource(identity)
    found = sockets.ask(state.address("control"), request, replies.Sources, _TIMEOUT_S)
    return [status.heartbeat for status in found.sources]


def name_of(spec: SourceSpec, state: State) -> str | None:
    """The pipeline's name for this source, or None if the pipeline does not have it open."""
    given = spec.name or spec.where
    is_a_name = any(beat.source == given for beat in Client(state.folder).sources())
    if is_a_name and not (spec.name or spec.is_on_disk):
        return given
    beats = matching_sources(spec, state)
    if is_a_name and all(beat.source != given for beat in beats):
        raise OwclError(
            f"the pipeline has a different source with the name {given}",
            "give the address or the full path",
            "conflict",
        )
    names = [beat.source for beat in beats if beat.state != "ended" and not beat.failed]
    if names[1:] and given not in names:
        raise OwclError(f"the pipeline reads it as {' and '.join(names)}", "give one of these")
    return given if given in names else next(iter(names), None)
