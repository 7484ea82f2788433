"""Finding the bundle for a model's name or path, and exporting it if necessary."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import (
    RAW_MEAN,
    RAW_STD,
    Bundle,
    ExportJob,
    cache_folder,
    default_finder,
)

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")

log = logging.getLogger(__name__)


def bundle(model: str) -> Bundle:
    """Open the bundle of `model`, which is a bundle's folder, or a name on Hugging Face."""
    return _cached(model) if is_hub_name(model) else Bundle.open(Path(model).expanduser())


def stock(
    model: str, blocks: Sequence[int] = (), size: int | None = None, raw_pixels: bool = False
) -> Bundle:
    """The bundle of the same model with no fine-tuning, and with these blocks, size or pixels."""
    if is_hub_name(model):
        return _cached(model, sorted(set(blocks)), size, raw_pixels)
    manifest = (given := bundle(model)).manifest
    if not manifest.blocks:
        raise OwclError(f"{given.folder} is from an .onnx file", "give a model's name as --model")
    own = manifest.preprocessing
    is_raw = (own.mean, own.std) == (RAW_MEAN, RAW_STD)
    variant = sorted(set(blocks)) or manifest.blocks, size or own.size, raw_pixels or is_raw
    if not manifest.tuning and variant == (manifest.blocks, own.size, is_raw):
        return given
    found = _cached(manifest.origin, *variant)
    if not raw_pixels and replace(found.manifest.preprocessing, size=own.size) != own:
        raise OwclError(
            f"{given.folder} has its own --mean or --std, which {found.folder} lacks",
            f"export {manifest.origin} with them and any --block or --size; give that as --model",
        )
    return found


def _cached(
    model: str, blocks: Sequence[int] = (), size: int | None = None, raw_pixels: bool = False
) -> Bundle:
    folder = cache_folder(model, blocks, size, raw_pixels=raw_pixels)
    if not any(folder.glob("*")):  # a damaged bundle is reported, not replaced
        log.info("downloading and exporting %s; this happens once, and takes minutes", model)
        job = ExportJob(model, str(folder), [], list(blocks), size, finder=default_finder(model))
        export(replace(job, mean=RAW_MEAN, std=RAW_STD) if raw_pixels else job)
    return Bundle.open(folder)


def reopen(remembered: Bundle) -> Bundle:
    return bundle(model_of(remembered))


def model_of(remembered: Bundle) -> str:
    """The --model value for a state's bundle, whose cache folder may no longer exist."""
    origin, folder = remembered.manifest.origin, remembered.folder
    was_cached = not folder.exists() and folder.name == cache_folder(origin).name
    return origin if was_cached else str(folder)


def is_hub_name(model: str) -> bool:
    return bool(_HUB_NAME.fullmatch(model)) and not Path(model).exists()


def export(job: ExportJob) -> Bundle:
    """Export in a child process, which gives its memory back when it exits."""
    process.call("owcl_calibration.export", job)
    return Bundle.open(Path(job.out))
