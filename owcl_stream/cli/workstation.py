"""The options for data sets and training, which `owcl eval` and `owcl finetune` share."""

from functools import partial
from typing import Annotated

from typer import Option

from owcl_stream.tools.download import DatasetName
from owcl_stream.tools.replay.plan import Level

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
