"""The options that several verbs share."""

from pathlib import Path
from typing import Annotated, get_args

import typer

from owcl_stream.domain.errors import OwclError
from owcl_stream.head.base import DEFAULT_STRICTNESS, Kind, check_strictness
from owcl_stream.runtime.bundle import DEFAULT_MODEL, Precision
from owcl_stream.runtime.selection import Device
from owcl_stream.services.console.console_listener import DEFAULT_PORT

StateOption = Annotated[
    Path | None,
    typer.Option(
        "--state",
        metavar="DIR",
        help="The folder that holds what has been taught.",
        show_default="in your data folder",
    ),
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="BUNDLE",
        help="A bundle's folder, or a model's name on Hugging Face.",
        show_default=f"the state's, or {DEFAULT_MODEL}",
    ),
]
DeviceOption = Annotated[Device, typer.Option("--device", help="Where the model runs.")]
HeadOption = Annotated[
    Kind | None,
    typer.Option("--head", help="The kind of head.", show_default="the state's, or weighed"),
]
StrictnessOption = Annotated[
    float | None,
    typer.Option(
        "--strictness",
        metavar="0..1",
        help="Higher asks more, and names fewer things wrongly.",
        show_default=f"the state's, or {DEFAULT_STRICTNESS}",
        callback=check_strictness,
    ),
]
BlockOption = Annotated[
    list[int] | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Join this block's class token into the embedding. Repeatable.",
        show_default="8, 10 and 12 of 12",
    ),
]
SizeOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=4096,
        help="The side of the images, in whole patches.",
        show_default="the model's",
    ),
]
PrecisionOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="fp32|fp16|int8",
        help="Write only this precision. Repeatable.",
        show_default="all; fp32 for an .onnx file",
    ),
]
NameOption = Annotated[
    str | None,
    typer.Option(
        "--name",
        metavar="NAME",
        help="What this robot is called in a fleet and over MQTT.",
        show_default="the state's, or the host name",
    ),
]
HostOption = Annotated[
    str,
    typer.Option(metavar="ADDRESS", help="Where the console listens. 0.0.0.0 lets a tablet in."),
]
PortOption = Annotated[
    int | None,
    typer.Option(
        min=0,
        max=65535,
        help="The console's port.",
        show_default=f"{DEFAULT_PORT}, or any that is free",
    ),
]
TokenOption = Annotated[
    str | None,
    typer.Option(
        envvar="OWCL_TOKEN",
        help="What the console asks for.",
        show_default="a generated one, kept in the state",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON on a terminal too.")]
RoiOption = Annotated[
    str | None,
    typer.Option(metavar="L,T,W,H", help="The region to look at, as shares of the frame."),
]


def numbers(text: str, count: int, option: str) -> tuple[float, ...]:
    try:
        found = tuple(map(float, text.split(",")))
    except ValueError:
        found = ()
    if len(found) != count:
        raise OwclError(f"{option} takes {count} numbers with commas between them, not {text!r}")
    return found


def chosen(precisions: list[str] | None) -> list[Precision]:
    if wrong := set(precisions or []) - set(get_args(Precision)):
        raise OwclError(f"there is no precision {wrong.pop()!r}; use fp32, fp16 or int8")
    return [one for one in get_args(Precision) if one in (precisions or [])]
