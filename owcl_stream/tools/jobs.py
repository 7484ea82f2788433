"""The jobs that `eval`, `finetune` and `fit-head` give the calibration package, and its reports."""

import importlib.util
from pathlib import Path
from typing import Literal

import msgspec

from owcl_stream.domain.errors import OwclError
from owcl_stream.head.settings import HeadSettings
from owcl_stream.runtime.bundle import Precision
from owcl_stream.runtime.selection import Device
from owcl_stream.sources.frame import printable
from owcl_stream.tools import download
from owcl_stream.tools.replay.plan import Level

Adapter = Literal["adaptformer", "ssf", "vpt"]
Method = Literal["adaptformer", "ssf", "vpt", "pro-kt"]
Figures = dict[str, float | None]

MEASURES = {
    "open_set_accuracy": "open-set accuracy",
    "auroc": "AUROC",
    "closed_set_accuracy": "closed-set accuracy",
}

RESULTS, REPORT = "results.json", "report.html"
PRODUCT, PEER = "owcl", "owl-vit"  # the methods on a data set with boxes


class BankShape(msgspec.Struct, frozen=True):
    """The three sizes that Pro-KT's paper sweeps, with its defaults."""

    prompts: int = 25  # of a task
    prompt_length: int = 5  # in tokens
    top_k: int = 3  # the keys that an image chooses


class Recipe(msgspec.Struct, frozen=True):
    """Training settings. None selects the method's default."""

    epochs: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    bank: BankShape = BankShape()


class Sessions(msgspec.Struct, frozen=True):
    """The class level, and the sessions to teach and test, for data in CORe50's layout."""

    level: Level
    teach: list[int]
    test: list[int]


class EvaluationJob(msgspec.Struct, frozen=True, kw_only=True):
    data: list[str]
    bundle: str
    device: Device
    out: str
    state: str | None
    whole_frame: bool
    cases: list[str]
    scenarios: list[str]
    methods: list[str]
    ablations: bool
    draws: int | None
    tasks: int | None
    unlabelled: int
    seed: int
    sessions: Sessions
    finetune: Adapter | None
    recipe: Recipe


class DetectionJob(msgspec.Struct, frozen=True, kw_only=True):
    data: list[str]
    bundle: str
    device: Device
    out: str
    state: str | None
    boxes: int  # to teach of each class
    peer: str | None
    seed: int


class FinetuneJob(msgspec.Struct, frozen=True, kw_only=True):
    data: str
    sessions: Sessions
    bundle: str
    device: Device
    out: str
    precisions: list[Precision]
    method: Method
    recipe: Recipe
    tuned: int | None
    left_out: int | None
    tasks: int
    seed: int


class Measured(msgspec.Struct, frozen=True):
    """The measurements of one bundle with the default head."""

    tuned_classes: Figures
    left_out_classes: Figures | None
    ms_per_frame: float


class FinetuneReport(msgspec.Struct, frozen=True, kw_only=True):
    bundle: str
    model: str
    method: Method
    tuned: list[str]
    left_out: list[str]
    images: int
    losses: list[list[float]]  # by task and epoch
    agreement: dict[Precision, float]
    before: Measured
    after: Measured
    own_classifier: Figures | None
    worse_on: list[str]
    skipped: list[str]


class HeadFittingJob(msgspec.Struct, frozen=True, kw_only=True):
    data: list[str]
    bundle: str
    device: Device
    max_classes: int | None
    max_images: int | None  # of a class


class LeftOutFigures(msgspec.Struct, frozen=True):
    """How a data set is classified with coefficients that were fitted on the other sets."""

    data: str
    recall: float
    rejected: float
    calibration_error: float


class HeadFittingReport(msgspec.Struct, frozen=True):
    bundle: str
    settings: HeadSettings
    left_out: list[LeftOutFigures]


def check_installed() -> None:
    modules = "sklearn", "matplotlib", "jinja2", "pycocotools", "torchvision"
    if not all(map(importlib.util.find_spec, modules)):
        hint = "install owcl-stream[calibration]"
        raise OwclError("this command needs more libraries", hint, "missing_dependency")


def check_paths(data: list[Path], will_download: bool, *others: Path | None) -> None:
    """Refuse a wrong path before a model is exported, which takes minutes."""
    for path in filter(None, (*data, *others)):
        if path in data and not will_download:
            download.check_exists(path)
        if printable(path) != str(path):
            raise OwclError(f"the name of {printable(path)} is not UTF-8", "rename it")
