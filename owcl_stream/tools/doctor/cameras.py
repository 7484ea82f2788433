"""Checks that each camera gives a frame, directly or through the running pipeline."""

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
from owcl_stream.sources.ros import names as ros
from owcl_stream.sources.ros import receive_buffer
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.tools.doctor import probe, states
from owcl_stream.tools.doctor.finding import Finding

TIMEOUT_S = 15.0
_V4L = Path("/sys/class/video4linux")
_HINT = (
    "check the cable, or the address and password; close other programs that use the camera; and "
    "for a local camera, add this user to the group video"
)


def check(sources: Sequence[str], state: State | None) -> Iterator[Finding]:
    specs = [named_sources.resolve(where) for where in sources]
    has_topic = any(spec.where.lower().startswith(ros.SCHEME) for spec in specs)
    if has_topic and (shortage := receive_buffer.shortage()):
        yield Finding("cameras", "warning", f"for a ROS topic, {shortage}", receive_buffer.HINT)
    if state and states.is_running(state):
        client = Client(state.folder, timeout_s=TIMEOUT_S)
        try:
            heartbeats = client.sources()
        except OwclError:
            hint = "wait if it is starting or building an engine, and otherwise read its log"
            yield Finding("cameras", "fault", "the pipeline runs, but does not answer", hint)
            return
        yield from (_check_running(client, beat) for beat in heartbeats)
        names = [beat.source for beat in heartbeats]
        specs = [spec for spec in specs if spec.where not in names and not _is_in_use(spec, state)]
    elif not (specs := specs or [SourceSpec(device) for device in _local_cameras()]):
        yield Finding("cameras", "warning", "no camera is connected", "name one with --source")
    probes = []
    for spec in specs:
        if spec.where.startswith(pushed.SCHEMES):  # listening would block the pipeline
            name = spec.name or without_secrets(spec.where)
            what = f"{name} was not tried, as frames are pushed to it"
            yield Finding("cameras", "warning", what, "check again while the pipeline runs")
        else:
            probes.append(probe.FirstFrameProbe(spec, TIMEOUT_S))
    for outcome in probe.run(probes):
        finding = outcome.finding("cameras", _HINT)
        yield finding if sources or outcome.is_good else replace(finding, status="warning")


def _check_running(client: Client, beat: Heartbeat) -> Finding:
    if beat.failed:
        return Finding("cameras", "fault", beat.error or f"{beat.source} has failed", _HINT)
    if beat.state == "ended":
        what = f"{beat.source} has ended in the pipeline"
        return Finding("cameras", "warning", what, "read its log, unless this is a recording")
    try:
        client.latest(beat.source, stale_after_s=TIMEOUT_S)
    except Stale as error:
        return Finding("cameras", "fault", f"{beat.source}: {error.cause}", _HINT)
    if beat.error:  # it stopped a moment ago
        return Finding("cameras", "fault", beat.error, _HINT)
    what = f"{beat.source} is running in the pipeline, at {beat.fps} fps"
    return Finding("cameras", "ok", what)


def _local_cameras() -> list[str]:
    """The first device of each webcam. Its other devices carry metadata, and give no frames."""
    indices = sorted(_V4L.glob("video*/index"))
    return [f"/dev/{index.parent.name}" for index in indices if index.read_text().strip() == "0"]


def _is_in_use(spec: SourceSpec, state: State) -> bool:
    with suppress(OwclError):  # the probe will report it
        return bool(open_sources.matching_sources(spec, state))
    return False
