"""`owcl eval` runs this module as a child process for data sets with boxes."""

import logging
from pathlib import Path

from owcl_calibration.evaluation import out_folder
from owcl_calibration.evaluation.detection import product, protocol, report, summary
from owcl_calibration.evaluation.detection.protocol import DetectionProtocol
from owcl_calibration.evaluation.own_state import StateEvaluation
from owcl_calibration.export.checkpoint import Checkpoint
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.services.learner import binding
from owcl_stream.sources.datasets import boxed
from owcl_stream.storage.state import State
from owcl_stream.tools.jobs import PEER, PRODUCT, DetectionJob

FORMAT = 1

log = logging.getLogger(__name__)


def evaluate(job: DetectionJob, _: object) -> None:
    """Evaluate, and write the results. The input is validated first, as this may take an hour."""
    bundle = Bundle.open(Path(job.bundle))
    on_state = StateEvaluation(State(job.state)) if job.state else None
    if not bundle.finder:
        hint = "use the default --model, or export this one with --finder"
        raise OwclError(f"the bundle {bundle.folder} has no finder, so it gives no boxes", hint)
    if job.state and binding.mode_for(State(job.state), bundle, None) != "objects":
        hint = "score it on folders of classes"
        raise OwclError(f"the state {job.state} judges whole frames, so it gives no boxes", hint)
    protocols = {name: _protocol(name, job, on_state) for name in job.data}
    skipped = [message for own in protocols.values() for message in own.skipped]
    for message in skipped:
        log.warning("%s; skipped", message)
    checkpoint = _peer_checkpoint(job.peer) if job.peer else None
    out_folder.prepare(out := Path(job.out))
    ours = product.ProductRunner(bundle, job.device)
    head = on_state.head if on_state else None
    runs = {name: {PRODUCT: ours.run(own, head)} for name, own in protocols.items()}
    if checkpoint:
        # torch takes seconds to load
        from owcl_calibration.evaluation.detection.peer import ImageGuidedDetector

        detector = ImageGuidedDetector(checkpoint, job.device)
        for name, own in protocols.items():
            runs[name][PEER] = detector.run(own)
    figures = {
        "format": FORMAT,
        "task": "detection",
        "model": bundle.manifest.origin,
        "provider": ours.encoder.provider,
        "precision": ours.encoder.precision,
        "peer": job.peer,
        "seed": job.seed,
        "results": [summary.summarise(name, own, runs[name]) for name, own in protocols.items()],
        "skipped": skipped,
    }
    examples = [report.worst_images(own, runs[name][PRODUCT][0]) for name, own in protocols.items()]
    out_folder.write(out, figures, report.render(figures, examples))


def _protocol(name: str, job: DetectionJob, on_state: StateEvaluation | None) -> DetectionProtocol:
    if not (data := boxed.read(Path(name))):
        raise OwclError(f"{name} has no boxes", "evaluate it in a command of its own")
    if on_state:
        return protocol.for_state(name, data, sorted(on_state.classes))
    return protocol.for_teaching(name, data, job.boxes, job.seed)


def _peer_checkpoint(model: str) -> Path:
    try:
        return Checkpoint(model, is_finder=True).folder
    except OwclError as error:
        raise OwclError(error.cause, "give another --peer, or --peer none", error.code) from None


if __name__ == "__main__":
    binding.log.setLevel(logging.WARNING)  # it would announce each temporary state
    process.run_child(evaluate, DetectionJob, grace_s=0)
