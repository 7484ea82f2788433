"""Playing a replay: the teaching sessions with an operator, and then the test sessions."""

import logging
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from owcl_stream.api.client import Client
from owcl_stream.api.running import running
from owcl_stream.domain.events import Prediction
from owcl_stream.domain.words import count
from owcl_stream.head.base import Kind
from owcl_stream.runtime.selection import Device
from owcl_stream.services.learner import binding
from owcl_stream.services.supervisor.supervisor import Supervisor
from owcl_stream.sources.core50 import Core50, Take
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.tools import output
from owcl_stream.tools.replay import report
from owcl_stream.tools.replay.operator import SimulatedOperator
from owcl_stream.tools.replay.plan import ReplayPlan, sessions_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReplayOutcome:
    figures: report.ReplayFigures
    conditions: dict[str, object]  # the plan, the model and the device, as fields of the report
    damaged: int


@dataclass(frozen=True)
class ReplayRun:
    root: Path
    data: Core50
    plan: ReplayPlan
    model: str | None
    device: Device
    budget: int
    is_late: bool
    fps: float | None
    whole_frame: bool = True
    with_review: bool = True

    def play(
        self, folder: Path | None, head: Kind | None, strictness: float | None
    ) -> ReplayOutcome:
        """Teach the state in this folder, or a temporary one, and score it."""
        with tempfile.TemporaryDirectory(prefix="owcl-replay-") as scratch:
            return self._play(State(folder or Path(scratch, "state")), head, strictness)

    def _play(self, state: State, head: Kind | None, strictness: float | None) -> ReplayOutcome:
        plan, client, device = self.plan, Client(state.folder), self.device
        bundle = binding.bundle_for(state, self.model)
        teaching = SourceSpec(str(self.root), fps=self.fps, takes=plan.teaching)
        scoring = SourceSpec(str(self.root), takes=plan.scoring)
        operator = SimulatedOperator(client, self.budget, self._frames(plan.teaching), self.is_late)
        with running(
            state,
            bundle,
            device,
            [teaching],
            head=head,
            strictness=strictness,
            whole_frame=self.whole_frame,
        ) as first:
            taught = self._teach(first, operator)
            known = {*plan.taught, *(entry.name for entry in client.classes())}
            kind = client.status().head
        with running(state, bundle, device, [scoring]) as second:
            scored = list(self._stream(second, "scoring", plan.scoring))
        figures = {"head": kind} | report.effort(operator.labels)
        figures |= report.accuracy(scored, plan.truth, known)
        figures |= report.timing(taught, operator.labels)
        (heartbeat,) = first.heartbeats.values()
        conditions: dict[str, object] = {
            "taught": plan.taught,
            "withheld": plan.withheld,
            "teach_sessions": sessions_of(plan.teaching),
            "test_sessions": sessions_of(plan.scoring),
            "model": bundle.manifest.origin,
            "provider": heartbeat.provider,
            "precision": heartbeat.precision,
            "budget": self.budget,
            "dropped": heartbeat.dropped,
        }
        return ReplayOutcome(figures, conditions, first.damaged + second.damaged)

    def _teach(self, pipeline: Supervisor, operator: SimulatedOperator) -> list[Prediction]:
        predictions, ended = [], threading.Event()
        with ThreadPoolExecutor(1) as thread:
            labelling = thread.submit(operator.label_while_playing, ended)
            try:
                for prediction in self._stream(pipeline, "teaching", self.plan.teaching):
                    operator.observe(prediction, self.plan.truth[prediction.file or ""])
                    predictions.append(prediction)
            finally:
                ended.set()
            labelling.result()
        operator.spend_remaining_budget(self.with_review)
        return predictions

    def _stream(self, pipeline: Supervisor, stage: str, takes: list[Take]) -> Iterator[Prediction]:
        frames, sessions = self._frames(takes), ", ".join(f"s{n}" for n in sessions_of(takes))
        log.info("%s: %s from %s", stage, count(frames, "frame"), sessions)
        with output.progress() as bar:
            task = bar.add_task(stage, total=frames)
            for prediction in pipeline.predictions():
                bar.update(task, completed=prediction.frame + 1)
                yield prediction

    def _frames(self, takes: list[Take]) -> int:
        return sum(len(self.data.files[take]) for take in takes)
