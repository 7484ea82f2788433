"""`owcl eval` runs this module as a child process, and reads the JSON that it prints."""

from pathlib import Path

import msgspec

from owcl_calibration.datasets import layouts
from owcl_calibration.datasets.cropping import whole_frame_mode
from owcl_calibration.evaluation import embedded, experiments, methods, out_folder, report, summary
from owcl_calibration.evaluation.own_state import StateEvaluation
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.services.learner import binding
from owcl_stream.storage.state import State
from owcl_stream.tools.jobs import EvaluationJob

FORMAT = 1


def evaluate(job: EvaluationJob, _: object) -> None:
    """Evaluate, and write the results. The input is validated first, as this may take an hour."""
    bundle = Bundle.open(Path(job.bundle))
    has_bank = not set(job.methods).isdisjoint(methods.PRO_KT)
    trainer = None
    if has_bank or job.finetune:
        from owcl_calibration.evaluation.trained import Trainer  # torch takes seconds to load

        trainer = Trainer(bundle, job)
    pro_kt = trainer.pro_kt() if trainer and has_bank else None
    chosen = methods.chosen(job.methods, job.ablations, pro_kt)
    on_state = StateEvaluation(State(job.state)) if job.state else None
    if on_state:
        mode = binding.mode_for(State(job.state), bundle, job.whole_frame or None)
    else:
        mode = (
            "objects"
            if bundle.finder and not (job.whole_frame or trainer)
            else whole_frame_mode(bundle)
        )
    seed, sessions = None if on_state else job.seed, job.sessions
    skipped: list[str] = []
    sources = {
        name: layouts.load(Path(name), seed, sessions.level, sessions.teach, sessions.test, skipped)
        for name in job.data
    }
    encoder = Encoder(bundle, job.device)
    out_folder.prepare(out := Path(job.out))
    sets = []
    for name, pictures in sources.items():
        wanted = [picture for picture in pictures if picture.is_test or not on_state]
        data, unread = embedded.embed(name, wanted, encoder, mode)
        sets.append(data)
        skipped += unread
    if on_state:
        results = [on_state.run(data) for data in sets]
    else:
        sets = [embedded.join(sets)] if "sets" in job.scenarios else sets
        planned, results = [plan for data in sets for plan in experiments.plan(data, job)], []
        while planned:  # popped, so that an experiment's logits are freed once it has run
            experiment = planned.pop(0)
            if trainer and job.finetune:
                experiment = trainer.finetuned(experiment, job.finetune)
            results.append(experiments.run(experiment, chosen))
    figures = {
        "format": FORMAT,
        "model": encoder.bundle.manifest.origin,
        "mode": mode,
        "finetune": job.finetune,
        "bank": msgspec.to_builtins(job.recipe.bank) if has_bank else None,
        "provider": encoder.provider,
        "precision": encoder.precision,
        "seed": job.seed,
        "unlabelled": job.unlabelled,
        **summary.summarise(results),
        "skipped": skipped,
    }
    out_folder.write(out, figures, report.render(figures, results))


if __name__ == "__main__":
    process.run_child(evaluate, EvaluationJob, grace_s=0)
