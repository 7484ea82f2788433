"""`owcl fit-head`."""

import logging
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Option

from owcl_stream.cli.options import DeviceOption, JsonOption
from owcl_stream.protocol import process
from owcl_stream.runtime import locate
from owcl_stream.tools import jobs, output

log = logging.getLogger(__name__)


def fit_head(
    bundle: Annotated[str, Argument(help="The bundle to change: a folder, or a model's name.")],
    data: Annotated[list[Path], Argument(help="Data sets, of different cameras and objects.")],
    max_classes: Annotated[
        int | None, Option(min=4, metavar="N", help="Use only this many classes of a set.")
    ] = None,
    max_images: Annotated[
        int | None, Option(min=4, metavar="N", help="Use only this many images of a class.")
    ] = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Fit the head's settings to a bundle's encoder on training images, and store them in it."""
    jobs.check_installed()
    jobs.check_paths(data, will_download=False)
    job = jobs.HeadFittingJob(
        data=list(map(str, data)),
        bundle=str(locate.bundle(bundle).folder),
        device=device,
        max_classes=max_classes,
        max_images=max_images,
    )
    text = process.call("owcl_calibration.head_fitting", job)
    report = msgspec.json.decode(text, type=jobs.HeadFittingReport)
    rows = (
        {
            "set left out": figures.data,
            "recall": f"{figures.recall:.3f}",
            "unknowns rejected": f"{figures.rejected:.3f}",
            "calibration error": f"{figures.calibration_error:.3f}",
        }
        for figures in report.left_out
    )
    output.rows([report], rows, as_json)
    log.info("%s has new head settings; a state uses them from its next start", report.bundle)
