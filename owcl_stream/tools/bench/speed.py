"""Frames a second beside the peers, where a frame's time goes, and how late a verdict is."""

import importlib.util
import logging
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from owcl_stream.protocol import process
from owcl_stream.runtime import locate
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import LIVE, BenchmarkHarness
from owcl_stream.tools.bench.peers import PeerJob

_PEERS = {
    "session": "our session alone",
    "transformers": "a transformers loop",
    "onnxruntime": "an ONNX Runtime loop in fp32",
    "openvino": "an OpenVINO loop",
}

log = logging.getLogger(__name__)


def speed(harness: BenchmarkHarness) -> Iterator[Figure]:
    """The loops take turns, so that a busy spell hits them all. Medians of the rounds count."""
    rates, peers = defaultdict[str, list[float]](list), _peers(harness)
    for number in range(1, harness.rounds + 1):
        with (
            harness.running(harness.usual_state, "--source", harness.film) as run,
            run.stages() as stages,
        ):
            rates["owcl"].append(run.fps(run.skip(harness.frames)))
        for peer in peers:
            job = PeerJob(
                peer,
                str(harness.bundle.folder),
                str(harness.film),
                harness.frames,
                harness.provider,
            )
            module = (
                "owcl_calibration.evaluation.plain_loop"
                if peer == "transformers"
                else PeerJob.__module__
            )
            rates[peer].append(float(process.call(module, job).split()[-1]))
        log.info("round %d: %s", number, ", ".join(f"{k} {v[-1]:.1f}" for k, v in rates.items()))
    yield Figure("owcl_fps", "owcl, from video to subscriber", np.median(rates["owcl"]), "fps")
    for peer, least in peers.items():
        ratio = np.median(np.divide(rates["owcl"], rates[peer]))
        yield Figure(f"{peer}_fps", _PEERS[peer], np.median(rates[peer]), "fps")
        yield Figure(f"against_{peer}", "  owcl against it", ratio, "×", least=least)
    for name, ms in stages.items():
        yield Figure(f"{name}_ms", f"a frame's time in its stage {name}", ms, "ms")


def latency(harness: BenchmarkHarness) -> Iterator[Figure]:
    with harness.running(harness.usual_state, "--source", harness.film, *LIVE) as run:
        places = run.skip(2 * harness.frames)
        memory = run.memory_mib()
    late = np.subtract(run.times[places], [one.captured_at for one in run.predictions[places]])
    yield Figure("live_fps", "one live camera", run.fps(places), "fps")
    for share in (50, 95, 99):
        what = f"  from capture to subscriber, p{share}"
        yield Figure(f"latency_p{share}_ms", what, 1000 * np.percentile(late, share), "ms")
    most = 1024 if harness.provider == "cpu" else None
    yield Figure("memory_mib", "  memory of all processes", memory, "MiB", most=most)


def _peers(harness: BenchmarkHarness) -> dict[str, float]:
    """Those that can run here, and how many times as quick as each the pipeline should be."""
    manifest, on_cpu = harness.bundle.manifest, harness.provider == "cpu"
    peers = {"session": 0.95 if on_cpu else 0.85}
    if manifest.blocks and locate.has_calibration():
        peers["transformers"] = (6 if manifest.is_fast else 3.2) if on_cpu else 1
    if "fp32" in manifest.models:
        peers["onnxruntime"] = 1
        if importlib.util.find_spec("openvino"):
            peers["openvino"] = 1
    return peers
