"""`owcl finetune` runs this module as a child process, and reads the JSON that it prints."""

import hashlib
import logging
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime

from owcl_calibration.datasets import layouts
from owcl_calibration.datasets.cropping import whole_frame_mode
from owcl_calibration.datasets.picture import Picture
from owcl_calibration.evaluation import comparison, embedded
from owcl_calibration.export import writer
from owcl_calibration.training import bank, bundling, first_task, loop
from owcl_calibration.training.split import ClassSplit, split
from owcl_calibration.training.torch_encoder import TorchEncoder
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.head.base import Head
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.tools.jobs import FinetuneJob, FinetuneReport

log = logging.getLogger(__name__)


def finetune(job: FinetuneJob, _: object) -> None:
    """Train, export and measure. The input is validated first, as training may take hours."""
    out, device = Path(job.out), loop.torch_device(job.device)
    writer.check_destination(out)
    sessions, unlisted = job.sessions, list[str]()
    pictures = layouts.load(
        Path(job.data), job.seed, sessions.level, sessions.teach, sessions.test, unlisted
    )
    skipped = _unreadable(pictures)
    parts = split([picture for picture in pictures if picture not in skipped], job)
    stock = Encoder(Bundle.open(Path(job.bundle)), job.device)
    folder = _checkpoints(out, job, stock.bundle, parts.training)
    log.info(
        "training on %s of %s, on %s; %d left out",
        *(count(len(parts.training), "image"), count(len(parts.tuned), "class")),
        *(device.type, len(parts.left_out)),
    )
    run = loop.TrainingRun(
        job.recipe, str(job.seed), device, folder, whole_frame_mode(stock.bundle)
    )
    model, head, losses = _train(job, stock, parts, run)
    original = bundling.original(model, stock.bundle.manifest, job.method, head)
    if stock.bundle.manifest.finder:
        original = replace(original, write_finder=stock.bundle.copy_finder)
    writer.save(original, job.precisions, out)
    log.info("comparing it with the stock model")
    tuned = Encoder(Bundle.open(out), job.device)
    before, after = (comparison.measure(encoder, parts, job.seed) for encoder in (stock, tuned))
    own = comparison.measure_head(head, tuned, parts) if head else None
    shutil.rmtree(folder)
    with suppress(OSError):  # it may hold the checkpoints of another run
        folder.parent.rmdir()
    report = FinetuneReport(
        bundle=job.out,
        model=stock.bundle.manifest.origin,
        method=job.method,
        tuned=parts.tuned,
        left_out=parts.left_out,
        images=len(parts.training),
        losses=losses,
        agreement={name: file.agreement for name, file in tuned.bundle.manifest.models.items()},
        before=before,
        after=after,
        own_classifier=own,
        worse_on=comparison.worse_on(before, after),
        skipped=[*unlisted, *skipped.values()],
    )
    sys.stdout.buffer.write(msgspec.json.encode(report))


def _unreadable(pictures: list[Picture]) -> dict[Picture, str]:
    def fault(picture: Picture) -> str:
        try:
            picture.image()
        except OwclError as error:
            log.warning("%s; skipped", error)
            return str(error)
        return ""

    faults = zip(pictures, loop.readers.map(fault, pictures), strict=True)
    return {picture: message for picture, message in faults if message}


def _checkpoints(out: Path, job: FinetuneJob, stock: Bundle, pictures: list[Picture]) -> Path:
    """The checkpoint folder. Its name hashes all inputs, so only an identical run resumes."""
    settings = stock.manifest.fingerprint, job.method, job.recipe, job.tasks, job.seed
    digest = hashlib.sha256(msgspec.json.encode(settings))
    for picture in pictures:
        digest.update(picture.label.encode() + picture.content())
    folder = out.with_name(f"{out.name}.unfinished") / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _train(
    job: FinetuneJob, stock: Encoder, parts: ClassSplit, run: loop.TrainingRun
) -> tuple[TorchEncoder | bank.PromptedEncoder, Head | None, list[list[float]]]:
    encoder = TorchEncoder.of(stock.bundle)
    if job.method != "pro-kt":
        tuned, losses = first_task.finetune(encoder, job.method, parts.training, run)
        return tuned, None, [losses]
    prompt_bank = bank.PromptBank.empty(encoder.to(run.device), job.recipe.bank)
    for names in np.array_split(parts.tuned, job.tasks):
        task = [picture for picture in parts.training if picture.label in names]
        queries = embedded.embed(job.data, task, stock)[0].embeddings
        prompt_bank = bank.learn(prompt_bank, encoder, task, queries, run)
    return bank.PromptedEncoder(encoder, prompt_bank), prompt_bank.head(), list(prompt_bank.losses)


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    process.run_child(finetune, FinetuneJob, grace_s=0)
