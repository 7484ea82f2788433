"""`owcl export`."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Option

from owcl_stream.cli import options
from owcl_stream.domain.errors import OwclError
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import (
    DEFAULT_FINDER,
    DEFAULT_MODEL,
    Channels,
    ExportJob,
    Pooling,
    cache_folder,
    default_finder,
)
from owcl_stream.tools import output

_pixels_option = partial(Option, metavar="R,G,B", show_default="the model's; none for .onnx")


def export(
    model: Annotated[
        str, Argument(help="A SigLIP, ViT or DINOv2, by name or folder; or an .onnx file.")
    ] = DEFAULT_MODEL,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write it.", show_default="in your cache")
    ] = None,
    fast: Annotated[
        bool, Option("--fast", help="Use half the tokens: twice as fast, and less accurate.")
    ] = False,
    precision: options.PrecisionOption = None,
    block: options.BlockOption = None,
    size: options.SizeOption = None,
    vocabulary: Annotated[
        Path | None, Option(metavar="FILE", help="More names to guess from, one on each line.")
    ] = None,
    finder: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="Include this OWL-ViT, to find objects.",
            show_default=f"{DEFAULT_FINDER} for the default model",
        ),
    ] = None,
    whole_frame: Annotated[bool, Option("--whole-frame", help="Include no finder.")] = False,
    mean: Annotated[
        str | None, _pixels_option(help="Subtracted from pixel values in 0..1.")
    ] = None,
    std: Annotated[str | None, _pixels_option(help="The divisor, applied after --mean.")] = None,
    pooling: Annotated[
        Pooling | None,
        Option(metavar="first|mean", help="How to pool an .onnx file's output of tokens."),
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Export a model as a bundle, and check each precision against the original."""
    if not locate.is_hub_name(model) or model.lower().endswith(".onnx"):
        if not Path(model).exists():
            hint = f"give a path, or a name such as {DEFAULT_MODEL}"
            raise OwclError(f"{model} does not exist", hint, "not_found")
        if not out:
            raise OwclError(f"the bundle of {model} has no default folder", "give one with --out")
    if (mean or std) and not out:
        raise OwclError("a bundle with another --mean or --std has no default folder", "give --out")
    blocks, precisions = sorted(set(block or [])), options.parse_precisions(precision)
    if finder and whole_frame:
        raise OwclError("--whole-frame uses no finder", "leave out one of it and --finder")
    finder = None if whole_frame else finder or default_finder(model)
    folder = out.expanduser() if out else cache_folder(model, blocks, size, fast, finder)
    means, stds = _parse_channels(mean, "--mean"), _parse_channels(std, "--std")
    names = str(vocabulary.expanduser()) if vocabulary else None
    job = ExportJob(
        model, str(folder), precisions, blocks, size, means, stds, fast, pooling, names, finder
    )
    bundle = locate.export(job)
    shown = {"bundle": str(bundle.folder), "model": bundle.manifest.origin}
    for name, file in bundle.manifest.models.items():
        shown[name] = f"cosine similarity to the original: {file.agreement:.4f}"
    if bundle.finder:
        shown["finder"] = bundle.finder.manifest.origin
    fields = {"bundle": str(bundle.folder)} | msgspec.to_builtins(bundle.manifest)
    output.record(fields, shown, as_json)


def _parse_channels(text: str | None, option: str) -> Channels | None:
    if text is None:
        return None
    try:
        red, green, blue = map(float, text.split(","))
    except ValueError:
        raise OwclError(f"{option} takes 3 numbers, not {text!r}", "write them as R,G,B") from None
    if not math.isfinite(red + green + blue) or (option == "--std" and not red * green * blue):
        raise OwclError(f"{option} {text} cannot normalise an image", "see the model's manual")
    return red, green, blue
