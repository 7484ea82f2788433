"""`owcl run`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Context, Option

from owcl_stream.api import named_sources, pipeline_sources
from owcl_stream.cli import options
from owcl_stream.domain import retention
from owcl_stream.perception.crops import parse_zones
from owcl_stream.protocol import process
from owcl_stream.protocol.ports import LOOPBACK
from owcl_stream.storage.annotated import video_file
from owcl_stream.storage.regions import Regions
from owcl_stream.storage.state import State
from owcl_stream.tools.run import bridging, network, outputs, pipeline, sources

_SOURCE_HELP = (
    "A camera's index or device, an RTSP or HTTP address, a GStreamer pipeline, a video, a folder "
    "of images, CORe50, ros:/TOPIC, a ROS bag, an ipc:// or tcp:// socket that receives frames, or "
    "the name of a source in the configuration. Repeatable."
)
_network_option = partial(Option, rich_help_panel="Network, MQTT and ROS")
_fleet_option = partial(Option, rich_help_panel="Fleet")


def run(
    context: Context,
    source: Annotated[list[str], Option(metavar="S", help=_SOURCE_HELP)],
    roi: Annotated[
        list[str] | None,
        Option(metavar="L,T,W,H", help="A region as fractions: one for all sources, or one each."),
    ] = None,
    zone: options.ZoneOption = None,
    size: Annotated[
        str | None, Option(metavar="WxH", help="The frame size to ask of local cameras.")
    ] = None,
    fps: Annotated[
        float | None, Option(help="A camera's rate; or play recordings at it, as if live.")
    ] = None,
    reuse: Annotated[bool, Option(help="Skip the models for what has not changed.")] = True,
    jsonl: Annotated[
        Path | None, Option(metavar="FILE", help="Append the predictions to this file.")
    ] = None,
    save: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save a video with the boxes and names: .mp4, .mov or .mkv."),
    ] = None,
    prints: Annotated[bool, Option("--print/--no-print", help="Print the predictions.")] = True,
    console: Annotated[bool, Option(help="Serve the operator's web page.")] = True,
    host: options.HostOption = LOOPBACK,
    port: options.PortOption = None,
    token: options.TokenOption = None,
    listen: Annotated[
        str | None,
        _network_option(metavar="HOST:PORT", help="Serve remote clients on PORT and the next two."),
    ] = None,
    key: Annotated[
        Path | None, _network_option(metavar="FILE", help="For --listen: the robot's secret key.")
    ] = None,
    allow: Annotated[
        Path | None,
        _network_option(metavar="KEYS", help="For --listen: a file or folder of clients' keys."),
    ] = None,
    metrics: Annotated[
        str | None, _network_option(metavar="[HOST:]PORT", help="Serve /metrics and /health here.")
    ] = None,
    fleet_url: Annotated[
        str | None,
        _fleet_option(
            "--fleet",
            metavar="URL",
            envvar="OWCL_FLEET",
            help="Share lessons through this NATS server: tls://HOST:4222, or nats://HOST.",
        ),
    ] = None,
    fleet_creds: Annotated[Path | None, _fleet_option(metavar="FILE", help="NATS login.")] = None,
    fleet_ca: Annotated[
        Path | None, _fleet_option(metavar="FILE", help="Require TLS, and trust this PEM file.")
    ] = None,
    fleet_plaintext: Annotated[
        bool, _fleet_option("--fleet-plaintext", help="Allow a remote server without TLS.")
    ] = False,
    fleet_images: Annotated[
        bool | None,
        _fleet_option(help="Share images with embeddings.", show_default="as in the state, or yes"),
    ] = None,
    mqtt: Annotated[
        str | None,
        _network_option(
            metavar="URL",
            envvar="OWCL_MQTT",
            help="Publish verdicts and counts to a broker: mqtt:// or mqtts://USER:PASSWORD@HOST.",
        ),
    ] = None,
    mqtt_plaintext: Annotated[
        bool, _network_option("--mqtt-plaintext", help="Allow a remote login without TLS.")
    ] = False,
    ros: Annotated[
        list[str] | None,
        _network_option(metavar="TOPIC", help="A ROS 2 topic for all sources, or one each."),
    ] = None,
    name: Annotated[
        str | None,
        Option(
            "--name",
            metavar="NAME",
            help="This robot's name in a fleet and in MQTT topics.",
            show_default="as in the state, or the host name",
        ),
    ] = None,
    keep_days: Annotated[
        float | None,
        Option(
            metavar="DAYS",
            help="How long to keep past sightings. 0 turns the record off, and deletes it.",
            show_default=f"as in the state, or {retention.DEFAULT_DAYS:g}",
        ),
    ] = None,
    keep_mb: Annotated[
        float | None,
        Option(
            metavar="MB",
            help="The most disk space for past sightings.",
            show_default=f"as in the state, or {retention.DEFAULT_MB:g}",
        ),
    ] = None,
    state: options.StateOption = None,
    model: options.ModelOption = None,
    whole_frame: options.WholeFrameOption = None,
    device: options.DeviceOption = "auto",
    head: options.HeadOption = None,
    strictness: options.StrictnessOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Recognise objects from cameras or recordings until stopped."""

    def is_explicit(option: str) -> bool:
        origin = context.get_parameter_source("roi" if option == "region" else option)
        return bool(origin and origin.name == "COMMANDLINE")

    process.log_to_stderr(background_log := process.BackgroundLog())
    video = video_file.check_path(save) if save else None
    specs = [named_sources.resolve(address) for address in source]
    keys = network.check_addresses([spec.where for spec in specs], listen, key, allow)
    specs = sources.apply_options(specs, roi or [], fps, reuse, is_explicit)
    specs = sources.apply_size(specs, size, is_explicit("size"))
    specs = [replace(spec, zones=spec.zones | parse_zones(zone or [])) for spec in specs]
    robot_state = State(state)
    regions = Regions(robot_state.regions)
    specs = [pipeline_sources.validate(spec, keys, regions) for spec in specs]
    bridges: dict[str, object] = {
        **bridging.bridges(robot_state, name, specs, mqtt, mqtt_plaintext, ros),
        **bridging.gateway(robot_state, listen, keys),
        **bridging.fleet(robot_state, fleet_url, fleet_creds, fleet_ca, fleet_plaintext),
    }
    settings: dict[str, object] = {
        "head": head,
        "strictness": strictness,
        "name": name,
        "fleet_images": fleet_images,
        "whole_frame": whole_frame,
        "keep_days": keep_days,
        "keep_mb": keep_mb,
    }
    supervisor, has_ended = pipeline.run(
        robot_state,
        model,
        device,
        specs,
        regions,
        bridges,
        console=(host, port, token) if console else None,
        metrics=metrics,
        outputs=outputs.opened(jsonl, prints, as_json),
        video=video,
        settings=settings,
    )
    try:
        outputs.report(supervisor, specs)
    finally:
        if has_ended:  # the user did not stop the run, so wait for a slow reader of the log
            background_log.flush(timeout_s=None)
