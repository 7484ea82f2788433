"""`owcl run`."""

import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from owcl_stream.cli import bridging, door, network, options, output
from owcl_stream.cli.door import HostOption, PortOption, TokenOption
from owcl_stream.cli.journal import Journal
from owcl_stream.cli.monitor import endpoint, systemd
from owcl_stream.cli.options import (
    DeviceOption,
    HeadOption,
    JsonOption,
    ModelOption,
    NameOption,
    StateOption,
    StrictnessOption,
)
from owcl_stream.cli.sharing import fleet
from owcl_stream.cli.supervisor import supervise
from owcl_stream.errors import OwclError
from owcl_stream.learner import binding
from owcl_stream.listening.keys import Keys
from owcl_stream.sources.spec import SourceSpec, open_source
from owcl_stream.state import State
from owcl_stream.wire.events import Heartbeat, Prediction
from owcl_stream.words import count

log = logging.getLogger(__name__)


def run(
    source: Annotated[
        list[str],
        typer.Option(
            metavar="S",
            help="A camera's index or device, an RTSP or HTTP address, a GStreamer pipeline, a "
            "video, a folder of images, CORe50, ros:/TOPIC, a ROS bag, or an ipc:// or tcp:// "
            "socket that frames are pushed to. Repeat it for several.",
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
    host: HostOption = door.LOOPBACK,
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
    keys = network.checked(source, listen, key, allow)
    sources, place = _sources(source, roi or [], options.rate(fps), reuse, keys), State(state)
    bridges: dict[str, object] = {
        **bridging.bridges(place, name, sources, mqtt, ros),
        **network.gateway(place, listen, keys),
        **fleet.bridge(place, fleet_url, fleet_creds, fleet_ca, fleet_plaintext, fleet_images),
    }
    with ExitStack() as stack:
        way_in = stack.enter_context(door.opened(place, host, port, token)) if console else None
        listener = stack.enter_context(endpoint.listen(metrics)) if metrics else None
        bundle = binding.bundle_for(place, model)
        journals = []
        if jsonl:
            file = stack.enter_context(jsonl.expanduser().open("ab"))
            journals.append(Journal(file.fileno(), str(jsonl)))
        if prints and not output.is_for_people(as_json) and (as_json or not jsonl):
            journals.append(Journal(sys.stdout.fileno(), "standard output"))
        pipeline = stack.enter_context(
            supervise(place, bundle, device, sources, head, strictness, way_in, bridges, name)
        )
        readers: list[Callable[[Prediction], None]] = [journal.write for journal in journals]
        if prints and output.is_for_people(as_json):
            readers.append(partial(_say_changes, {}))
        if listener:
            readers.append(stack.enter_context(endpoint.serving(listener, pipeline, place)))
        with suppress(KeyboardInterrupt):
            for prediction in pipeline.predictions(on_watch=systemd.Notifier(pipeline)):
                for read in readers:
                    read(prediction)
    beats = pipeline.heartbeats.values()
    if pipeline.damaged and not any(beat.frames for beat in beats):
        raise typer.Exit(1)
    for beat in beats:
        log.info("%s", _tally(beat))
    for journal in journals:
        journal.check_whole()
    output.finish(pipeline.damaged)


def _say_changes(shown: dict[str, str], one: Prediction) -> None:
    verdict = output.verdict(one.steady_status, one.steady_label)
    if shown.get(one.source) != verdict:
        output.say(f"{one.source}  frame {one.frame:<6} {verdict}")
    shown[one.source] = verdict


def _sources(
    wheres: list[str], rois: list[str], fps: float | None, reuse: bool, keys: Keys | None
) -> list[SourceSpec]:
    if len(rois) not in (0, 1, len(wheres)):
        raise OwclError(
            f"there are {len(rois)} --roi for {count(len(wheres), 'source')}; give one for all, "
            "or one each (0,0,1,1 is the whole frame)"
        )
    regions = [options.region(roi) for roi in rois] or [options.region(None)]
    sources = [
        SourceSpec(one, regions[at % len(regions)], fps, reuse, keys=keys)
        for at, one in enumerate(wheres)
    ]
    for spec in sources:
        open_source(spec)  # a wrong one is refused before anything is exported or created
    return sources


def _tally(beat: Heartbeat) -> str:
    skipped = f", {beat.damaged} damaged" if beat.damaged else ""
    return f"{beat.source}: {count(beat.frames, 'frame')}, {beat.dropped} dropped{skipped}"
