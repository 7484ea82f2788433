"""`owcl eval` runs this module as a child process, and reads the JSON that it prints."""

import sys
import tempfile
from pathlib import Path

import msgspec

from owcl_calibration.datasets import layouts
from owcl_calibration.evaluation import embedded, experiments, methods, report, summary
from owcl_calibration.evaluation.own_state import OwnState
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.storage.state import State, create_private, create_private_folder
from owcl_stream.tools.jobs import REPORT, RESULTS, EvaluationJob

FORMAT = 1


def evaluate(job: EvaluationJob) -> bytes:
    """What can be refused is refused first, as the work may take an hour."""
    bundle = Bundle.open(Path(job.bundle))
    has_bank = not set(job.methods).isdisjoint(methods.PRO_KT)
    trainer = None
    if has_bank or job.finetune:
        from owcl_calibration.evaluation.trained import Trainer  # torch takes seconds to load

        trainer = Trainer(bundle, job)
    pro_kt = trainer.pro_kt() if trainer and has_bank else None
    chosen = methods.chosen(job.methods, job.ablations, pro_kt)
    own = OwnState(State(job.state)) if job.state else None
    seed, sessions = None if own else job.seed, msgspec.structs.astuple(job.sessions)
    sources = {name: layouts.load(Path(name), seed, *sessions) for name in job.data}
    backbone = Encoder(bundle, job.device)
    _prepare(out := Path(job.out))
    sets, skipped = [], []
    for name, pictures in sources.items():
        wanted = [one for one in pictures if one.is_test or not own]
        data, unread = embedded.embed(name, wanted, backbone)
        sets.append(data)
        skipped += unread
    if own:
        results = [own.run(data) for data in sets]
    else:
        sets = [embedded.join(sets)] if "sets" in job.scenarios else sets
        planned, results = [one for data in sets for one in experiments.plan(data, job)], []
        while planned:  # each is let go once it has run, with the logits that it holds
            experiment = planned.pop(0)
            if trainer and job.finetune:
                experiment = trainer.finetuned(experiment, job.finetune)
            results.append(experiments.run(experiment, chosen))
    figures = {
        "format": FORMAT,
        "model": backbone.bundle.manifest.origin,
        "finetune": job.finetune,
        "provider": backbone.provider,
        "precision": backbone.precision,
        "seed": job.seed,
        "unlabelled": job.unlabelled,
        **summary.summarise(results),
        "skipped": skipped,
    }
    text = msgspec.json.encode(figures)
    (out / RESULTS).write_bytes(msgspec.json.format(text) + b"\n")
    page = report.render(figures, results).encode()
    with create_private(out / REPORT) as file:  # it holds pictures of the mistakes
        file.write(page)
    return text


def _prepare(out: Path) -> None:
    try:
        create_private_folder(out)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise OwclError(f"{out} is no folder to write in: {reason(error)}; change --out") from None


def _work(job: EvaluationJob, _: object) -> None:
    sys.stdout.buffer.write(evaluate(job))


if __name__ == "__main__":
    process.run_child(_work, EvaluationJob, grace_s=0)
