"""`owcl export`."""

import math
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from owcl_stream.cli import options
from owcl_stream.cli.options import BlockOption, JsonOption, SizeOption
from owcl_stream.domain.errors import OwclError
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL, Channels, ExportJob, cache_folder
from owcl_stream.tools import output

_FOR_ONNX = "For an .onnx file"


def export(
    model: Annotated[
        str,
        typer.Argument(
            help="A ViT or DINOv2, by its name on Hugging Face or as a folder; or an .onnx file."
        ),
    ] = DEFAULT_MODEL,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The bundle's folder.", show_default="in your cache"),
    ] = None,
    fast: Annotated[
        bool, typer.Option("--fast", help="Twice the speed from half the tokens, at some cost.")
    ] = False,
    precision: options.PrecisionOption = None,
    block: BlockOption = None,
    size: SizeOption = None,
    mean: Annotated[
        str | None,
        typer.Option(metavar="R,G,B", help="Taken from pixels in 0..1.", rich_help_panel=_FOR_ONNX),
    ] = None,
    std: Annotated[
        str | None,
        typer.Option(metavar="R,G,B", help="They are then divided by.", rich_help_panel=_FOR_ONNX),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a bundle, and check each of its precisions against the original on real photographs."""
    if not locate.is_hub_name(model) or model.lower().endswith(".onnx"):
        if not Path(model).exists():
            raise OwclError(
                f"{model} does not exist; give a path, or a name such as {DEFAULT_MODEL}"
            )
        if not out:
            raise OwclError(f"say with --out where the bundle of {model} is to go")
    blocks = sorted(set(block or []))
    job = ExportJob(
        model,
        str(out.expanduser() if out else cache_folder(model, blocks, size, fast)),
        options.chosen(precision),
        blocks,
        size,
        _channels(mean, "--mean"),
        _channels(std, "--std"),
        fast,
    )
    bundle = locate.export(job)
    shown: dict[str, object] = {
        "bundle": bundle.folder,
        "model": bundle.manifest.origin,
        **{
            str(name): f"agrees with the original to a cosine of {file.agreement:.4f}"
            for name, file in bundle.manifest.models.items()
        },
    }
    output.record(
        {"bundle": str(bundle.folder)} | msgspec.to_builtins(bundle.manifest), shown, as_json
    )


def _channels(text: str | None, option: str) -> Channels | None:
    if text is None:
        return None
    red, green, blue = options.numbers(text, 3, option)
    if not math.isfinite(red + green + blue) or (option == "--std" and not red * green * blue):
        raise OwclError(f"{option} {text} cannot normalise an image; see the model's documentation")
    return red, green, blue
