"""`owcl export` runs this module as a child process."""

from pathlib import Path

import onnxruntime

from owcl_calibration.export import from_checkpoint, from_onnx, writer
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import ExportJob


def export(job: ExportJob) -> None:
    writer.check_destination(out := Path(job.out).resolve())
    if job.model.lower().endswith(".onnx"):
        if job.blocks or job.fast or job.vocabulary:
            raise OwclError("--block, --fast and --vocabulary are not for an .onnx file")
        original = from_onnx.convert(job)
    else:
        if job.mean or job.std or job.pooling:
            raise OwclError("--mean, --std and --pooling are for an .onnx file", "leave them out")
        original = from_checkpoint.convert(job)
    writer.save(original, job.precisions, out)


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    process.run_child(lambda job, _: export(job), ExportJob, grace_s=0)
