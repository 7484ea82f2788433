"""Checks that call into a driver. Each runs in a child process, as drivers can hang or crash."""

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
from owcl_stream.tools.doctor import agreement
from owcl_stream.tools.doctor.finding import Finding, Part

_TIMEOUT_S, _ENGINE_TIMEOUT_S = 120, 1800


class SessionProbe(msgspec.Struct, frozen=True, tag=True):
    """Opens a small graph, because TensorRT would need minutes for a bundle's model."""

    provider: Provider

    def run(self) -> str:
        graph = resources.files("owcl_stream.runtime") / "ridge.onnx"
        return providers.open_session(Path(str(graph)), self.provider, {}).provider


class ReferenceProbe(msgspec.Struct, frozen=True, tag=True):
    bundle: str
    provider: Provider

    def run(self) -> str:
        """Return the first precision that embeds the reference image correctly."""
        bundle = Bundle.open(Path(self.bundle))
        return selection.select_precision(bundle, self.provider, providers.cores(), 1).precision


class AgreementProbe(msgspec.Struct, frozen=True, tag=True):
    """Runs a model on photographs. On TensorRT, this builds its engine."""

    bundle: str
    provider: Provider
    max_batch: int

    def run(self) -> str:
        found = agreement.measure(Bundle.open(Path(self.bundle)), self.provider, self.max_batch)
        text = (
            f"{found.precision}{' as a CUDA graph' * found.is_graph}, cosine {found.cosine:.4f} to "
            f"the CPU, {found.ms_per_image:.1f} ms an image, {found.start_s:.0f} s to start"
        )
        if not found.cosine >= found.min_cosine:  # NaN fails too
            raise OwclError(f"its outputs are wrong: {text}")
        return text


class FirstFrameProbe(msgspec.Struct, frozen=True, tag=True):
    source: SourceSpec
    timeout_s: float

    def run(self) -> str:
        source = open_source(self.source)
        name = naming.name(self.source, source)
        timeout = ProbeOutcome(False, f"{name} gave no frame in {self.timeout_s:g} s")
        threading.Timer(self.timeout_s, _answer, [timeout]).start()
        cause = f"{name} ended with no frame"
        for frame in source.frames():
            if not isinstance(frame, Damaged):
                height, width = frame.image.shape[:2]
                _answer(ProbeOutcome(True, f"{name} gives frames of {width} × {height}"))
            cause = frame.message
        raise OwclError(cause, code="unavailable")


Probe = SessionProbe | ReferenceProbe | AgreementProbe | FirstFrameProbe


class ProbeOutcome(msgspec.Struct, frozen=True):
    is_good: bool
    text: str
    hint: str | None = None

    def finding(self, part: Part, default_hint: str) -> Finding:
        if self.is_good:
            return Finding(part, "ok", self.text)
        return Finding(part, "fault", self.text, self.hint or default_hint)


def run(probes: Sequence[Probe]) -> list[ProbeOutcome]:
    """Run the probes in parallel."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_in_child, probes))


def _in_child(probe: Probe) -> ProbeOutcome:
    with process.spawn(__name__, probe, subprocess.PIPE) as child:
        assert child.stdout
        timeout_s = _ENGINE_TIMEOUT_S if isinstance(probe, AgreementProbe) else _TIMEOUT_S
        watchdog = threading.Timer(timeout_s, child.kill)
        watchdog.daemon = True
        watchdog.start()
        answers = (line for line in child.stdout if line.startswith(b'{"is_good"'))
        answer = next(answers, None)  # a driver may print other lines
        watchdog.cancel()
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)  # and its children, such as GStreamer
    if answer:
        return msgspec.json.decode(answer, type=ProbeOutcome)
    return ProbeOutcome(False, f"the check crashed or hung (status {child.returncode})")


def _work(probe: Probe, _: threading.Event) -> None:
    try:
        _answer(ProbeOutcome(True, probe.run()))
    except OwclError as error:
        _answer(ProbeOutcome(False, error.cause, error.hint))
    except Exception as error:  # drivers' errors have no other common base class
        _answer(ProbeOutcome(False, reason(error)))


def _answer(outcome: ProbeOutcome) -> NoReturn:
    """Print the outcome and exit immediately, because closing a source can hang too."""
    os.write(sys.stdout.fileno(), b"\n" + msgspec.json.encode(outcome) + b"\n")
    os._exit(0)


if __name__ == "__main__":
    process.run_child(_work, Probe, grace_s=0)  # type: ignore[arg-type]  # a tagged union
