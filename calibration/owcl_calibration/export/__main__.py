"""`owcl export` runs this module as a child process."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import onnxruntime

from owcl_calibration.export import finder, from_checkpoint, from_onnx, writer
from owcl_calibration.export.checkpoint import Checkpoint
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import ExportJob


def export(job: ExportJob) -> None:
    writer.check_destination(out := Path(job.out).resolve())
    if job.finder:
        Checkpoint(job.finder, is_finder=True)  # a wrong name is refused before the long work
    if job.model.lower().endswith(".onnx"):
        if job.blocks or job.fast or job.vocabulary:
            raise OwclError("--block, --fast and --vocabulary are not for an .onnx file")
        original = from_onnx.convert(job)
    else:
        if job.pooling:
            raise OwclError("--pooling is for an .onnx file", "leave it out")
        original = from_checkpoint.convert(job)
    if job.finder:
        original = replace(original, write_finder=partial(_write_finder, job.finder, job))
    writer.save(original, job.precisions, out)


def _write_finder(model: str, job: ExportJob, folder: Path) -> None:
    writer.save(finder.convert(model), job.precisions, folder)


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    process.run_child(lambda job, _: export(job), ExportJob, grace_s=0)
