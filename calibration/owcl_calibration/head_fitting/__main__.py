"""`owcl fit-head` runs this module as a child process, and reads the JSON that it prints."""

import sys
from pathlib import Path

import msgspec
from threadpoolctl import threadpool_limits

from owcl_calibration.head_fitting import fitting
from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import FORMAT, Bundle, write_manifest
from owcl_stream.tools.jobs import HeadFittingJob, HeadFittingReport, LeftOutFigures


def fit_head(job: HeadFittingJob, _: object) -> None:
    threadpool_limits(1)  # the matrices are small
    bundle, paths = Bundle.open(Path(job.bundle)), {Path(path).resolve() for path in job.data}
    if len(paths) < 2:
        hint = "give two or more, so that each can be left out to check the result"
        raise OwclError("a head that is fitted on one data set suits only that set", hint)
    encoder = Encoder(bundle, job.device)
    sets = fitting.load(sorted(paths), encoder, job.max_classes, job.max_images)
    fit = fitting.HeadFit(sets)
    left_out = [LeftOutFigures(own.data.name, *fit.left_out(n)) for n, own in enumerate(sets)]
    settings = fit.settings()
    manifest = msgspec.structs.replace(bundle.manifest, format=FORMAT, head=settings)
    write_manifest(bundle.folder, manifest)
    sys.stdout.buffer.write(msgspec.json.encode(HeadFittingReport(job.bundle, settings, left_out)))


if __name__ == "__main__":
    process.run_child(fit_head, HeadFittingJob, grace_s=0)
