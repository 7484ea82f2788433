"""`owcl run`."""

import logging
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from owcl_stream.api import named_sources
from owcl_stream.api.running import running
from owcl_stream.cli import bridging, fleet, network
from owcl_stream.cli.options import (
    DeviceOption,
    HeadOption,
    HostOption,
    JsonOption,
    ModelOption,
    NameOption,
    PortOption,
    StateOption,
    StrictnessOption,
    TokenOption,
)
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Heartbeat, Prediction
from owcl_stream.domain.words import count
from owcl_stream.perception.crops import WHOLE_FRAME, parse_region
from owcl_stream.protocol import process
from owcl_stream.protocol.ports import LOOPBACK
from owcl_stream.services.console import console_listener
from owcl_stream.services.learner import binding
from owcl_stream.services.supervisor import endpoint, systemd
from owcl_stream.services.supervisor.prediction_writer import PredictionWriter
from owcl_stream.services.supervisor.supervisor import Supervisor
from owcl_stream.sources import naming
from owcl_stream.sources.spec import SourceSpec, check_fps, open_source
from owcl_stream.storage.regions import Regions
from owcl_stream.storage.state import State
from owcl_stream.tools import output

_LAST_LINES_S = 1.0  # for an output to take them, once the run is told to stop
_PATH_DIGEST_LENGTH = 6

log = logging.getLogger(__name__)


def run(
    context: typer.Context,
    source: Annotated[
        list[str],
        typer.Option(
            metavar="S",
            help="A camera's index or device, an RTSP or HTTP address, a GStreamer pipeline, a "
            "video, a folder of images, CORe50, ros:/TOPIC, a ROS bag, or an ipc:// or tcp:// "
            "socket that frames are pushed to; or a source's name in the configuration. Repeat it "
            "for several.",
        ),
    ],
    roi: Annotated[
        list[str] | None,
        typer.Option(
            metavar="L,T,W,H",
            help="The region to look at, as shares of the frame: one for all sources, or one each.",
        ),
    ] = None,
    fps: Annotated[
        float | None, typer.Option(help="Play recordings at this rate, as if they were live.")
    ] = None,
    reuse: Annotated[bool, typer.Option(help="Rest the model while a live scene is still.")] = True,
    jsonl: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Append the predictions to this file.")
    ] = None,
    prints: Annotated[
        bool, typer.Option("--print/--no-print", help="Print the predictions.")
    ] = True,
    console: Annotated[bool, typer.Option(help="Serve the operator's page.")] = True,
    host: HostOption = LOOPBACK,
    port: PortOption = None,
    token: TokenOption = None,
    listen: network.ListenOption = None,
    key: network.KeyOption = None,
    allow: network.AllowOption = None,
    metrics: Annotated[
        str | None,
        typer.Option(metavar="[HOST:]PORT", help="Serve /metrics and /health, such as on 9925."),
    ] = None,
    fleet_url: fleet.ServerOption = None,
    fleet_creds: fleet.CredentialsOption = None,
    fleet_ca: fleet.AuthorityOption = None,
    fleet_plaintext: fleet.PlaintextOption = False,
    fleet_images: fleet.ImagesOption = None,
    mqtt: bridging.MqttOption = None,
    mqtt_plaintext: bridging.PlaintextOption = False,
    ros: bridging.RosOption = None,
    name: NameOption = None,
    state: StateOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    head: HeadOption = None,
    strictness: StrictnessOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the pipeline until every source has ended, or until it is stopped."""
    process.log_to_stderr(background_log := process.BackgroundLog())
    sources = [named_sources.resolve(where) for where in source]
    keys = network.checked([spec.where for spec in sources], listen, key, allow)
    sources = _with_options(context, sources, roi or [], check_fps(fps), reuse)
    place = State(state)
    regions = Regions(place.regions)
    sources = [_checked(replace(spec, keys=keys), regions) for spec in sources]
    bridges: dict[str, object] = {
        **bridging.bridges(place, name, sources, mqtt, mqtt_plaintext, ros),
        **network.gateway(place, listen, keys),
        **fleet.bridge(place, fleet_url, fleet_creds, fleet_ca, fleet_plaintext),
    }
    with ExitStack() as stack:
        console_socket = (
            stack.enter_context(console_listener.opened(place, host, port, token))
            if console
            else None
        )
        listener = stack.enter_context(endpoint.listen(metrics)) if metrics else None
        bundle = binding.bundle_for(place, model)
        journals = []
        if jsonl:
            file = stack.enter_context(jsonl.expanduser().open("ab"))
            journals.append(PredictionWriter(file.fileno(), str(jsonl)))
        if prints and not output.is_for_people(as_json) and (as_json or not jsonl):
            journals.append(PredictionWriter(sys.stdout.fileno(), "standard output"))
        if prints and output.is_for_people(as_json):
            journals.append(
                PredictionWriter(sys.stdout.fileno(), "the terminal", partial(_change, {}))
            )
        pipeline = stack.enter_context(
            running(
                place,
                bundle,
                device,
                sources,
                console_socket,
                bridges,
                head=head,
                strictness=strictness,
                name=name,
                fleet_images=fleet_images,
            )
        )
        regions.save()  # its key, by which the sources have their names
        pipeline.journals = journals
        note = (
            stack.enter_context(endpoint.serving(listener, pipeline, place)) if listener else None
        )
        has_ended = False
        try:
            with suppress(KeyboardInterrupt):
                for prediction in pipeline.predictions(on_watch=systemd.Notifier(pipeline)):
                    if note:
                        note(prediction)
                has_ended = True
        finally:
            for journal in journals:
                journal.close(_LAST_LINES_S)
    try:
        _report(pipeline, sources)
    finally:
        if has_ended:  # a reader that is only slow gets the whole log
            background_log.flush(timeout_s=None)


def _change(shown: dict[str, str], prediction: Prediction) -> bytes:
    """A line for people, if the source's steady verdict has changed."""
    verdict = output.verdict(prediction.steady_status, prediction.steady_label)
    if shown.get(prediction.source) == verdict:
        return b""
    shown[prediction.source] = verdict
    line = f"{prediction.source}  frame {prediction.frame:<6} {verdict}"
    return f"{output.plain(line)}\n".encode(sys.stdout.encoding, "replace")


def _with_options(
    context: typer.Context,
    sources: list[SourceSpec],
    rois: list[str],
    fps: float | None,
    reuse: bool,
) -> list[SourceSpec]:
    """The command line overrides a source's own settings, and those override the table [run]."""

    def is_typed(option: str) -> bool:
        origin = context.get_parameter_source(option)
        return bool(origin and origin.name == "COMMANDLINE")

    if len(rois) not in (0, 1, len(sources)):
        raise OwclError(
            f"there are {len(rois)} --roi for {count(len(sources), 'source')}; give one for all, "
            "or one each (0,0,1,1 is the whole frame)"
        )
    regions = [parse_region(roi) for roi in rois] or [WHOLE_FRAME]
    shared = [{"region": region, "fps": fps, "reuse": reuse} for region in regions]
    typed = {"region": is_typed("roi"), "fps": is_typed("fps"), "reuse": is_typed("reuse")}
    return [
        replace(
            spec,
            **{
                field: value
                for field, value in shared[index % len(shared)].items()
                if typed[field] or not named_sources.sets(spec, field)
            },
        )
        for index, spec in enumerate(sources)
    ]


def _checked(spec: SourceSpec, regions: Regions) -> SourceSpec:
    """A wrong source is refused before anything is exported or created."""
    source = open_source(spec)
    if not naming.hides_a_path(source):
        return spec
    digest = regions.digest(f"path {naming.identity(spec, source)}")
    return replace(spec, path_digest=digest[:_PATH_DIGEST_LENGTH])


def _report(pipeline: Supervisor, sources: list[SourceSpec]) -> None:
    """Log what each source gave, and exit with the status that fits."""
    beats = pipeline.heartbeats.values()  # in the order of the sources
    if (pipeline.damaged or any(beat.failed for beat in beats)) and not any(
        beat.frames for beat in beats
    ):
        raise typer.Exit(1)
    for beat in beats:
        log.info("%s", _tally(beat, pipeline.dropped_predictions(beat.source)))
    for journal in pipeline.journals:
        journal.check_whole()
    if failures := [beat.error or beat.source for beat in beats if beat.failed]:
        raise OwclError("; ".join(failures))
    for spec, beat in zip(sources, beats, strict=False):
        if beat.dropped_sightings and not spec.is_live:
            raise OwclError(
                f"the inbox lacks {count(beat.dropped_sightings, 'sighting')} of {beat.source}, as "
                "the learner failed; see above for why, and play the recording again"
            )
    output.finish(pipeline.damaged)


def _tally(beat: Heartbeat, dropped_predictions: int) -> str:
    parts = [count(beat.frames, "frame"), f"{beat.dropped} dropped"]
    if beat.damaged:
        parts.append(f"{beat.damaged} damaged")
    if dropped_predictions:
        parts.append(f"{count(dropped_predictions, 'prediction')} not written")
    if beat.dropped_sightings:
        parts.append(f"{count(beat.dropped_sightings, 'sighting')} not stored")
    return f"{beat.source}: {', '.join(parts)}"
