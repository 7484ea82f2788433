"""Checks that call into a driver. Each runs in a child process, as a driver can hang or crash."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import NoReturn

import msgspec

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.protocol import process
from owcl_stream.runtime import providers, selection
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.providers import Provider
from owcl_stream.sources import naming
from owcl_stream.sources.frame import Damaged
from owcl_stream.sources.spec import SourceSpec, open_source
from owcl_stream.tools.doctor.finding import Finding, Part, from_error

_LIMIT_S = 120  # for any of them


class SessionProbe(msgspec.Struct, frozen=True, tag=True):
    """Of a small graph, as TensorRT would take minutes over a bundle's."""

    provider: Provider

    def run(self) -> str:
        graph = resources.files("owcl_stream.runtime") / "ridge.onnx"
        return providers.open_session(Path(str(graph)), self.provider, {}).provider


class ReferenceProbe(msgspec.Struct, frozen=True, tag=True):
    bundle: str
    provider: Provider

    def run(self) -> str:
        """The first precision that embeds the reference picture rightly."""
        bundle = Bundle.open(Path(self.bundle))
        return selection.select_precision(bundle, self.provider, providers.cores(), 1).precision


class FirstFrameProbe(msgspec.Struct, frozen=True, tag=True):
    source: SourceSpec
    limit_s: float

    def run(self) -> str:
        source = open_source(self.source)
        name = naming.name(self.source, source)
        silence = ProbeOutcome(False, f"{name} gave no frame in {self.limit_s:g} s")
        threading.Timer(self.limit_s, _answer, [silence]).start()
        cause = f"{name} ended with no frame"
        for frame in source.frames():
            if not isinstance(frame, Damaged):
                height, width = frame.image.shape[:2]
                _answer(ProbeOutcome(True, f"{name} gives frames of {width} × {height}"))
            cause = frame.message
        raise OwclError(cause)


Probe = SessionProbe | ReferenceProbe | FirstFrameProbe


class ProbeOutcome(msgspec.Struct, frozen=True):
    is_good: bool
    text: str

    def finding(self, part: Part, cure: str) -> Finding:
        if self.is_good:
            return Finding(part, "ok", self.text)
        return from_error(part, OwclError(self.text), cure)


def run(probes: Sequence[Probe]) -> list[ProbeOutcome]:
    """Side by side."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_in_child, probes))


def _in_child(probe: Probe) -> ProbeOutcome:
    with process.spawn(__name__, _Job(probe), subprocess.PIPE) as child:
        assert child.stdout
        watchdog = threading.Timer(_LIMIT_S, child.kill)
        watchdog.daemon = True
        watchdog.start()
        answers = (line for line in child.stdout if line.startswith(b'{"is_good"'))
        answer = next(answers, None)  # a driver may print too
        watchdog.cancel()
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)  # with what it has started, such as GStreamer
    if answer:
        return msgspec.json.decode(answer, type=ProbeOutcome)
    return ProbeOutcome(False, f"the check crashed or hung (status {child.returncode})")


class _Job(msgspec.Struct, frozen=True):
    probe: Probe


def _work(job: _Job, _: threading.Event) -> None:
    try:
        _answer(ProbeOutcome(True, job.probe.run()))
    except Exception as error:  # drivers' errors share no other base
        _answer(ProbeOutcome(False, reason(error)))


def _answer(outcome: ProbeOutcome) -> NoReturn:
    """At once: closing a source may hang too."""
    os.write(sys.stdout.fileno(), b"\n" + msgspec.json.encode(outcome) + b"\n")
    os._exit(0)


if __name__ == "__main__":
    process.run_child(_work, _Job, grace_s=0)
