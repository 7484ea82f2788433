"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, get_args

from typer import Option

from owcl_stream.domain.errors import OwclError
from owcl_stream.head.base import DEFAULT_STRICTNESS, Kind, check_strictness
from owcl_stream.runtime.bundle import DEFAULT_MODEL, Precision
from owcl_stream.runtime.selection import Device
from owcl_stream.services.console.console_listener import DEFAULT_PORT

StateOption = Annotated[
    Path | None,
    Option(metavar="DIR", help="The state's folder.", show_default="in your data folder"),
]
ModelOption = Annotated[
    str | None,
    Option(
        metavar="BUNDLE",
        help="A bundle's folder, or a model's name on Hugging Face.",
        show_default=f"as in the state, or {DEFAULT_MODEL}",
    ),
]
DeviceOption = Annotated[Device, Option(help="The device that runs the model.")]
HeadOption = Annotated[
    Kind | None, Option(help="The kind of head.", show_default="as in the state, or weighed")
]
StrictnessOption = Annotated[
    float | None,
    Option(
        metavar="0..1",
        help="A higher value gives more unknowns and fewer wrong names.",
        show_default=f"as in the state, or {DEFAULT_STRICTNESS}",
        callback=check_strictness,
    ),
]
BlockOption = Annotated[
    list[int] | None,
    Option(
        min=1,
        metavar="N",
        help="Include this transformer block's class token in the embedding. Repeatable.",
        show_default="8, 10 and 12 of 12",
    ),
]
SizeOption = Annotated[
    int | None,
    Option(
        min=1,
        max=4096,
        help="The input size in pixels, a multiple of the patch size.",
        show_default="the model's own",
    ),
]
PrecisionOption = Annotated[
    list[str] | None,
    Option(
        metavar="fp32|fp16|int8",
        help="Export only this precision. Repeatable.",
        show_default="all; fp32 for an .onnx file",
    ),
]
HostOption = Annotated[
    str, Option(metavar="ADDRESS", help="The console's address. 0.0.0.0 allows other devices.")
]
PortOption = Annotated[
    int | None,
    Option(min=0, max=65535, help="The console's port.", show_default=f"{DEFAULT_PORT} if free"),
]
TokenOption = Annotated[
    str | None,
    Option(envvar="OWCL_TOKEN", help="The console's access token.", show_default="generated once"),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON even on a terminal.")]
RoiOption = Annotated[
    str | None, Option(metavar="L,T,W,H", help="The region of interest, as fractions of the frame.")
]


def parse_precisions(names: list[str] | None) -> list[Precision]:
    if invalid := set(names or []) - set(get_args(Precision)):
        raise OwclError(f"there is no precision {invalid.pop()!r}", "use fp32, fp16 or int8")
    return [precision for precision in get_args(Precision) if precision in (names or [])]
