"""One head's turn: the teaching sessions with an operator, and then the test sessions."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from owcl_stream.api.client import Client
from owcl_stream.api.running import running
from owcl_stream.domain.events import Heartbeat, Prediction
from owcl_stream.domain.words import count
from owcl_stream.head.base import Kind
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.selection import Device
from owcl_stream.services.supervisor.supervisor import Supervisor
from owcl_stream.sources.core50 import Core50, Take
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.tools import output
from owcl_stream.tools.replay import plan, report
from owcl_stream.tools.replay.operator import Operator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReplayOutcome:
    figures: report.Figures
    heartbeat: Heartbeat  # the last while teaching
    damaged: int


@dataclass(frozen=True)
class ReplayRun:
    root: Path
    data: Core50
    script: plan.Plan
    bundle: Bundle
    device: Device
    budget: int
    is_late: bool
    fps: float | None

    def play(
        self, state: State, head: Kind | None, strictness: float | None = None
    ) -> ReplayOutcome:
        data, script, client = self.data, self.script, Client(state.folder)
        teaching = SourceSpec(str(self.root), fps=self.fps, takes=script.teaching)
        scoring = SourceSpec(str(self.root), takes=script.scoring)
        person = Operator(client, self.budget, _frames(data, script.teaching), self.is_late)
        with running(
            state, self.bundle, self.device, [teaching], head=head, strictness=strictness
        ) as first:
            lived = _teach(_play(first, "teaching", data, script.teaching), person, script)
            known = {*script.taught, *(one.name for one in client.classes())}
            kind = client.status().head
        with running(state, self.bundle, self.device, [scoring]) as second:
            scored = list(_play(second, "scoring", data, script.scoring))
        figures = report.Figures(
            kind,
            report.effort(person.labels),
            report.accuracy(scored, script.truth, known),
            report.timing(lived, person.labels),
        )
        (heartbeat,) = first.heartbeats.values()
        return ReplayOutcome(figures, heartbeat, first.damaged + second.damaged)


def _play(
    pipeline: Supervisor, stage: str, data: Core50, takes: list[Take]
) -> Iterator[Prediction]:
    frames, sessions = _frames(data, takes), ", ".join(f"s{n}" for n in plan.sessions_of(takes))
    log.info("%s: %s from %s", stage, count(frames, "frame"), sessions)
    with output.progress() as bar:
        task = bar.add_task(stage, total=frames)
        for prediction in pipeline.predictions():
            bar.update(task, completed=prediction.frame + 1)
            yield prediction


def _teach(stream: Iterator[Prediction], person: Operator, script: plan.Plan) -> list[Prediction]:
    predictions, ended = [], threading.Event()
    with ThreadPoolExecutor(1) as thread:
        work = thread.submit(person.work, ended)
        try:
            for prediction in stream:
                person.see(prediction, script.truth[prediction.file or ""])
                predictions.append(prediction)
        finally:
            ended.set()
        work.result()
    person.finish()
    return predictions


def _frames(data: Core50, takes: list[Take]) -> int:
    return sum(len(data.files[take]) for take in takes)
