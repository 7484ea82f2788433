"""The baseline inference loops that need no torch. Each runs in a child process."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import onnxruntime

from owcl_stream.domain.arrays import Image
from owcl_stream.perception.crops import crop
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import INPUT, Bundle
from owcl_stream.runtime.providers import Provider
from owcl_stream.sources.files import Files
from owcl_stream.sources.frame import Frame

_WARM_UP_FRAMES = 4


class PeerJob(msgspec.Struct, frozen=True):
    peer: str
    bundle: str
    video: str
    frames: int
    provider: Provider

    def images(self) -> Iterator[Image]:
        return (item.image for item in Files(Path(self.video)).frames() if isinstance(item, Frame))

    def crops(self, size: int) -> list[Image]:
        return [crop(image, size) for image in itertools.islice(self.images(), self.frames)]


def time_loop(job: PeerJob, embed: Callable[[Image], object]) -> None:
    """Decode and embed one frame at a time, and print the frames per second."""
    images = job.images()
    for frames in (min(_WARM_UP_FRAMES, job.frames), job.frames):
        start = time.perf_counter()
        for image in itertools.islice(images, frames):
            embed(image)
    print(job.frames / (time.perf_counter() - start))


def _measure(job: PeerJob, _: object) -> None:
    bundle = Bundle.open(Path(job.bundle))
    size = bundle.manifest.preprocessing.size
    if job.peer == "session":
        encoder = Encoder(bundle, job.provider)
        crops = job.crops(size)
        encoder.embed(crops[: 2 * encoder.batch_size])
        start = time.perf_counter()
        encoder.embed(crops)
        print(job.frames / (time.perf_counter() - start))
    elif job.peer == "openvino":
        _time_openvino(job, bundle)
    else:
        if job.provider != "cpu":
            onnxruntime.preload_dlls()
        provider = "CPUExecutionProvider" if job.provider == "cpu" else "CUDAExecutionProvider"
        session = onnxruntime.InferenceSession(bundle.checked_model("fp32"), providers=[provider])
        time_loop(job, lambda image: session.run(None, {INPUT: crop(image, size)[None]}))


def _time_openvino(job: PeerJob, bundle: Bundle) -> None:
    """At its quickest: a fixed shape, a request on each core, and bfloat16 if the CPU has it."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it sends usage data
    import openvino

    core, crops = openvino.Core(), job.crops(bundle.manifest.preprocessing.size)
    (model := core.read_model(bundle.checked_model("fp32"))).reshape([1, *crops[0].shape])
    compiled = core.compile_model(model, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
    requests = openvino.AsyncInferQueue(compiled)
    for batch in (crops[:_WARM_UP_FRAMES], crops):
        start = time.perf_counter()
        for pixels in batch:
            requests.start_async(pixels[None])
        requests.wait_all()
    print(len(crops) / (time.perf_counter() - start))


if __name__ == "__main__":
    process.run_child(_measure, PeerJob, grace_s=0)
