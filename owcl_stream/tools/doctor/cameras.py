"""The cameras: whether each gives a frame, to us or to the pipeline that holds it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from owcl_stream.api import named_sources, open_sources
from owcl_stream.api.client import Client
from owcl_stream.domain.errors import OwclError, Stale
from owcl_stream.domain.events import Heartbeat
from owcl_stream.sources import pushed
from owcl_stream.sources.logins import without_secrets
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.tools.doctor import probe, states
from owcl_stream.tools.doctor.finding import Finding, from_error

LIMIT_S = 15.0
_V4L = Path("/sys/class/video4linux")
_CURE = (
    "check its cable or its address and password, that no other program holds it, and for a "
    "local one that this user is in the group video"
)


def check(sources: Sequence[str], state: State | None) -> Iterator[Finding]:
    specs = [named_sources.resolve(where) for where in sources]
    if state and states.is_running(state):
        client = Client(state.folder, timeout_s=LIMIT_S)
        try:
            beats = client.sources()
        except OwclError:
            cure = "wait if it is starting or building an engine, and otherwise read its log"
            yield Finding("cameras", "fault", "the pipeline runs, but does not answer", cure)
            return
        yield from (_in_pipeline(client, beat) for beat in beats)
        names = [beat.source for beat in beats]
        specs = [spec for spec in specs if spec.where not in names and not _is_held(spec, state)]
    elif not (specs := specs or [SourceSpec(device) for device in _local()]):
        yield Finding("cameras", "warning", "none is plugged in", "name one with --source")
    others = []
    for spec in specs:
        if spec.where.startswith(pushed.SCHEMES):  # to listen there would take the pipeline's place
            name = spec.name or without_secrets(spec.where)
            what = f"{name} was not tried, as frames are pushed to it"
            yield Finding("cameras", "warning", what, "check again while the pipeline runs")
        else:
            others.append(probe.FirstFrameProbe(spec, LIMIT_S))
    for outcome in probe.run(others):
        finding = outcome.finding("cameras", _CURE)
        yield finding if sources or outcome.is_good else replace(finding, status="warning")


def _in_pipeline(client: Client, beat: Heartbeat) -> Finding:
    if beat.failed:
        return from_error("cameras", OwclError(beat.error), _CURE)
    if beat.state == "ended":
        what = f"{beat.source} has ended in the pipeline"
        return Finding("cameras", "warning", what, "read its log, unless this is a recording")
    try:
        client.latest(beat.source, stale_after_s=LIMIT_S)
    except Stale as error:
        return Finding("cameras", "fault", f"{beat.source}: {error}", _CURE)
    if beat.error:  # it stopped a moment ago
        return from_error("cameras", OwclError(beat.error), _CURE)
    what = f"{beat.source} is running in the pipeline, at {beat.fps} frames a second"
    return Finding("cameras", "ok", what)


def _local() -> list[str]:
    """A webcam has further nodes, for metadata, which give no frames."""
    indices = sorted(_V4L.glob("video*/index"))
    return [f"/dev/{one.parent.name}" for one in indices if one.read_text().strip() == "0"]


def _is_held(spec: SourceSpec, state: State) -> bool:
    with suppress(OwclError):  # which its probe will report
        return bool(open_sources.reading(spec, state))
    return False
