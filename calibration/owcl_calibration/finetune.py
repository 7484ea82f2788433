"""`owcl finetune` runs this module as a child process, and reads the JSON that it prints."""

import hashlib
import logging
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime
from torch import nn

from owcl_calibration.datasets import layouts
from owcl_calibration.datasets.picture import Picture
from owcl_calibration.evaluation import comparison, embedded
from owcl_calibration.export import __main__, from_transformers
from owcl_calibration.training import bank, bundling, first_task, loop
from owcl_calibration.training.split import ClassSplit, split
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.head.base import Head
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.tools.jobs import FinetuneJob, Report

log = logging.getLogger(__name__)


def finetune(job: FinetuneJob) -> Report:
    """What can be refused is refused first, as the work may take hours."""
    out, device = Path(job.out), loop.torch_device(job.device)
    __main__.check_place(out)
    pictures = layouts.load(Path(job.data), job.seed, *msgspec.structs.astuple(job.sessions))
    skipped = _damaged(pictures)
    parts = split([one for one in pictures if one not in skipped], job)
    stock = Encoder(Bundle.open(Path(job.bundle)), job.device)
    folder = _checkpoints(out, job, stock.bundle, parts.training)
    log.info(
        "training on %s of %s, on %s; %d left out",
        *(count(len(parts.training), "image"), count(len(parts.tuned), "class")),
        *(device.type, len(parts.left_out)),
    )
    model, head, losses = _train(
        job, stock, parts, loop.Run(job.recipe, str(job.seed), device, folder)
    )
    original = bundling.original(model, stock.bundle.manifest, job.method, head)
    __main__.save(original, job.precisions, out)
    log.info("measuring it beside the stock model")
    tuned = Encoder(Bundle.open(out), job.device)
    before, after = (comparison.measure(one, parts, job.seed) for one in (stock, tuned))
    own = comparison.measure_head(head, tuned, parts) if head else None
    shutil.rmtree(folder)
    with suppress(OSError):  # it may hold another run's
        folder.parent.rmdir()
    return Report(
        bundle=job.out,
        model=stock.bundle.manifest.origin,
        method=job.method,
        tuned=parts.tuned,
        left_out=parts.left_out,
        images=len(parts.training),
        losses=losses,
        agreement={name: one.agreement for name, one in tuned.bundle.manifest.models.items()},
        before=before,
        after=after,
        own_classifier=own,
        worse_on=comparison.worse_on(before, after),
        skipped=list(skipped.values()),
    )


def _damaged(pictures: list[Picture]) -> dict[Picture, str]:
    def fault(picture: Picture) -> str:
        try:
            picture.image()
        except OwclError as error:
            log.warning("%s; skipped", error)
            return str(error)
        return ""

    faults = zip(pictures, loop.readers.map(fault, pictures), strict=True)
    return {picture: why for picture, why in faults if why}


def _checkpoints(out: Path, job: FinetuneJob, stock: Bundle, pictures: list[Picture]) -> Path:
    """Named for all that the training depends on, so that only the same one resumes."""
    settings = stock.manifest.fingerprint, job.method, job.recipe, job.tasks, job.seed
    digest = hashlib.sha256(msgspec.json.encode(settings))
    for one in pictures:
        digest.update(one.label.encode() + one.content())
    folder = out.with_name(f"{out.name}.unfinished") / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _train(
    job: FinetuneJob, stock: Encoder, parts: ClassSplit, run: loop.Run
) -> tuple[nn.Module, Head | None, list[list[float]]]:
    encoder = from_transformers.encoder(stock.bundle)
    if job.method != "pro-kt":
        tuned, losses = first_task.finetune(encoder, job.method, parts.training, run)
        return tuned, None, [losses]
    grown = bank.Bank.empty(encoder.to(run.device))
    for names in np.array_split(parts.tuned, job.tasks):
        own = [one for one in parts.training if one.label in names]
        queries = embedded.embed(job.data, own, stock)[0].embeddings
        grown = bank.learn(grown, encoder, own, queries, run)
    return bank.Prompted(encoder, grown), grown.head(), list(grown.losses)


def _work(job: FinetuneJob, _: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(finetune(job)))


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    process.run_child(_work, FinetuneJob, grace_s=0)
