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
        crops = [crop(image, size) for image in itertools.islice(job.images(), job.frames)]
        encoder.embed(crops[: 2 * encoder.batch_size])
        start = time.perf_counter()
        encoder.embed(crops)
        print(job.frames / (time.perf_counter() - start))
    elif job.peer == "openvino":
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it sends usage data
        import openvino

        compiled = openvino.Core().compile_model(bundle.checked_model("fp32"), "CPU")
        time_loop(job, lambda image: compiled(crop(image, size)[None]))
    else:
        if job.provider != "cpu":
            onnxruntime.preload_dlls()
        provider = "CPUExecutionProvider" if job.provider == "cpu" else "CUDAExecutionProvider"
        session = onnxruntime.InferenceSession(bundle.checked_model("fp32"), providers=[provider])
        time_loop(job, lambda image: session.run(None, {INPUT: crop(image, size)[None]}))


if __name__ == "__main__":
    process.run_child(_measure, PeerJob, grace_s=0)
