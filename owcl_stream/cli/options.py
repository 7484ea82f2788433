"""The options that several commands share."""

from functools import partial
from pathlib import Path
from typing import Annotated, get_args

from typer import Option

from owcl_stream.domain.errors import OwclError
from owcl_stream.head.base import DEFAULT_STRICTNESS, Kind, check_strictness
from owcl_stream.runtime.bundle import DEFAULT_MODEL, Precision
from owcl_stream.runtime.selection import Device
from owcl_stream.services.console.console_listener import DEFAULT_PORT
from owcl_stream.tools.download import DatasetName
from owcl_stream.tools.replay.plan import Level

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
WholeFrameOption = Annotated[
    bool | None,
    Option(
        "--whole-frame/--objects",
        help="Judge the region as one thing, or find the objects in it.",
        show_default="as in the state, or objects if the bundle has a finder",
    ),
]
ZoneOption = Annotated[
    list[str] | None,
    Option(metavar="NAME=L,T,W,H", help="A named region, which its objects list. Repeatable."),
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
        help="Include this transformer block's output in the embedding. Repeatable.",
        show_default="the last for SigLIP; 8, 10 and 12 of 12 for others",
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

# For data sets and training.
_core50_option = partial(Option, rich_help_panel="For data in CORe50's layout")
_training_option = partial(Option, rich_help_panel="For training")

DownloadOption = Annotated[
    DatasetName | None, Option("--download", help="Download this data set to DATA if it is absent.")
]
UrlOption = Annotated[
    str | None, Option(help="A mirror for --download.", show_default="the authors' address")
]
LevelOption = Annotated[Level, _core50_option(help="What counts as a class.")]
TeachSessionOption = Annotated[
    list[int] | None, _core50_option(metavar="N", help="A session to teach. Repeatable.")
]
TestSessionOption = Annotated[
    list[int] | None, _core50_option(metavar="N", help="A session to test on. Repeatable.")
]
EpochsOption = Annotated[
    int | None, _training_option(min=1, help="Epochs per task.", show_default="20; 5 for pro-kt")
]
BatchOption = Annotated[
    int | None, _training_option(min=1, help="Images per step.", show_default="48; 16 for pro-kt")
]
RateOption = Annotated[
    float | None,
    _training_option(min=1e-9, max=10, help="At the start.", show_default="0.01; 0.002 for pro-kt"),
]


def parse_precisions(names: list[str] | None) -> list[Precision]:
    if invalid := set(names or []) - set(get_args(Precision)):
        raise OwclError(f"there is no precision {invalid.pop()!r}", "use fp32, fp16 or int8")
    return [precision for precision in get_args(Precision) if precision in (names or [])]
