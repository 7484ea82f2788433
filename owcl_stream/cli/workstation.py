"""What `owcl eval` and `owcl finetune` share: data sets, and how to train on them."""

import importlib.util
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import typer

from owcl_stream.domain.errors import OwclError
from owcl_stream.sources.frame import printable
from owcl_stream.tools import download
from owcl_stream.tools.replay.plan import Level

Published = Literal["core50", "cifar100"]

_ARCHIVES = {"core50": download.CORE50, "cifar100": download.CIFAR100}
_FOR_CORE50, _FOR_TRAINING = "For CORe50's layout", "For training"

DownloadOption = Annotated[
    Published | None, typer.Option("--download", help="Download this to DATA if it is not there.")
]
UrlOption = Annotated[
    str | None, typer.Option(help="Where --download gets it.", show_default="its authors'")
]
LevelOption = Annotated[
    Level, typer.Option(help="What counts as a class.", rich_help_panel=_FOR_CORE50)
]
TeachSessionOption = Annotated[
    list[int] | None,
    typer.Option(metavar="N", help="One to teach. Repeatable.", rich_help_panel=_FOR_CORE50),
]
TestSessionOption = Annotated[
    list[int] | None,
    typer.Option(metavar="N", help="One to score. Repeatable.", rich_help_panel=_FOR_CORE50),
]
EpochsOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        help="Passes over a task's images.",
        show_default="20; 5 for pro-kt",
        rich_help_panel=_FOR_TRAINING,
    ),
]
BatchOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        help="Images a step.",
        show_default="48; 16 for pro-kt",
        rich_help_panel=_FOR_TRAINING,
    ),
]
RateOption = Annotated[
    float | None,
    typer.Option(
        min=1e-9,
        max=10,
        help="At the first step.",
        show_default="0.01; 0.002 for pro-kt",
        rich_help_panel=_FOR_TRAINING,
    ),
]


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("sklearn", "matplotlib", "jinja2", "torchvision"))):
        raise OwclError("this verb needs more libraries; install owcl-stream[calibration]")


def check_paths(data: Iterable[Path], fetch: Published | None, *others: Path | None) -> None:
    for root in data:
        if not (fetch or root.exists()):
            raise OwclError(f"{printable(root)} does not exist; check the path, or add --download")
    for path in filter(None, (*data, *others)):
        if printable(path) != str(path):
            raise OwclError(f"the name of {printable(path)} is not UTF-8; rename it")


def fetched(root: Path, fetch: Published | None, url: str | None) -> str:
    return str(download.fetch(_ARCHIVES[fetch], root, url) if fetch else root)
