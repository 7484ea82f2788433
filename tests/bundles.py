"""The tiny bundles. `python -m tests.bundles FOLDER` exports them for a Python with no torch."""

import os
import sys
from pathlib import Path

from msgspec.structs import replace

from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import Bundle, ExportJob, write_manifest
from tests import tiny
from tests.things import COLOURS


def handed_over(name):
    """The exported bundle in the folder OWCL_TEST_BUNDLES, or None if that is not set."""
    return Bundle.open(Path(folder, name)) if (folder := os.getenv("OWCL_TEST_BUNDLES")) else None


def of_vit(vit, out):
    """With similarity limits that suit it: it sees the views of one colour as very similar."""
    bundle = locate.export(ExportJob(str(vit), str(out)))
    head = replace(bundle.settings, limits=replace(bundle.limits, view=0.98, group=0.92))
    write_manifest(bundle.folder, replace(bundle.manifest, head=head))
    return Bundle.open(bundle.folder)


def of_siglip(siglip, folder, **options):
    """With the colours added to its vocabulary."""
    (names := folder / "names.txt").write_text("\n".join(COLOURS))
    return locate.export(
        ExportJob(str(siglip), str(folder / "words"), vocabulary=str(names), **options)
    )


def of_onnx(folder):
    model, out = tiny.save_onnx(folder / "own.onnx"), folder / "bundle"
    return locate.export(ExportJob(str(model), str(out), mean=(0.5,) * 3, std=(0.5,) * 3))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    of_vit(tiny.save_vit(folder / "vit"), folder / "tiny")
    of_siglip(tiny.save_siglip(folder / "siglip"), folder)
    of_onnx(folder).folder.rename(folder / "other")
