"""Throughput against baseline loops, the time in each stage, and latency."""

import importlib.util
import logging
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from owcl_stream.protocol import process
from owcl_stream.tools.bench import videos
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import LIVE, BenchmarkHarness
from owcl_stream.tools.bench.peers import PeerJob

_BASELINES = {
    "session": "owcl's ONNX session alone",
    "transformers": "a transformers loop",
    "onnxruntime": "an ONNX Runtime loop in fp32",
    "openvino": "OpenVINO's model alone",
}
_TORCH_LOOP = "owcl_calibration.evaluation.plain_loop"

log = logging.getLogger(__name__)


def speed(harness: BenchmarkHarness) -> Iterator[Figure]:
    """Report medians. The loops alternate, so that other load affects all of them equally."""
    rates, baselines = defaultdict[str, list[float]](list), _baselines(harness)
    bundle, video = str(harness.bundle.folder), str(harness.video)
    for number in range(1, harness.rounds + 1):
        with harness.running(harness.usual_state, "--source", video) as run, run.stages() as stages:
            rates["owcl"].append(run.fps(run.skip(harness.frames)))
        for name in baselines:
            job = PeerJob(name, bundle, video, harness.frames, harness.provider)
            module = _TORCH_LOOP if name == "transformers" else PeerJob.__module__
            rates[name].append(float(process.call(module, job).split()[-1]))
        log.info("round %d: %s", number, ", ".join(f"{k} {v[-1]:.1f}" for k, v in rates.items()))
    yield Figure("owcl_fps", "owcl, from video to subscriber", np.median(rates["owcl"]), "fps")
    for name, target in baselines.items():
        ratio = np.median(np.divide(rates["owcl"], rates[name]))
        yield Figure(f"{name}_fps", _BASELINES[name], np.median(rates[name]), "fps")
        yield Figure(f"against_{name}", "  owcl relative to it", ratio, "×", minimum=target)
    if "openvino" in baselines:
        ratio = np.median(np.divide(rates["session"], rates["openvino"]))
        what = "  owcl's session relative to it"
        yield Figure("session_against_openvino", what, ratio, "×", minimum=1.9)
    for name, ms in stages.items():
        yield Figure(f"{name}_ms", f"time per frame in the stage {name}", ms, "ms")
    outside = sum(ms for name, ms in stages.items() if name not in ("model", "head"))
    yield Figure("outside_ms", "  outside the model and the head", outside, "ms", maximum=1)


def latency(harness: BenchmarkHarness) -> Iterator[Figure]:
    with harness.running(harness.usual_state, "--source", harness.video, *LIVE) as run:
        indices = run.skip(2 * harness.frames)
        memory = run.memory_mib()
    delays_s = np.subtract(run.times[indices], [p.captured_at for p in run.predictions[indices]])
    yield Figure("live_fps", "one live camera", fps := run.fps(indices), "fps")
    yield share_of_recording(harness, "live_of_recording", fps, videos.FPS, 0.85)
    for percent in (50, 95, 99):
        what = f"  from capture to subscriber, p{percent}"
        yield Figure(f"latency_p{percent}_ms", what, 1000 * np.percentile(delays_s, percent), "ms")
    target = 1024 if harness.provider == "cpu" else None
    yield Figure("memory_mib", "  memory of all processes", memory, "MiB", maximum=target)


def share_of_recording(
    harness: BenchmarkHarness, key: str, fps: float, offered_fps: float, target: float
) -> Figure:
    share = fps / min(harness.recording_fps(), offered_fps)
    return Figure(key, "  relative to a recording", share, "×", minimum=target)


def _baselines(harness: BenchmarkHarness) -> dict[str, float]:
    """The baselines that can run here, each with the speed-up that the pipeline should reach."""
    manifest, on_cpu = harness.bundle.manifest, harness.provider == "cpu"
    targets = {"session": 0.95 if on_cpu else 0.85}
    if manifest.blocks and importlib.util.find_spec("transformers"):
        targets["transformers"] = (10 if manifest.is_fast else 6) if on_cpu else 1
    if "fp32" in manifest.models:
        targets["onnxruntime"] = 1
        if importlib.util.find_spec("openvino"):
            targets["openvino"] = 1
    return targets
