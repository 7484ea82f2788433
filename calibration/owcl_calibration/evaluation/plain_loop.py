"""The baseline in `owcl bench`: a plain inference loop that uses only transformers."""

from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
import transformers

from owcl_calibration.export.finder import PROMPTS
from owcl_stream.domain.arrays import Image
from owcl_stream.perception.crops import cut
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.sources import tabletop
from owcl_stream.tools.bench.peers import PeerJob, time_loop


@torch.inference_mode()
def _measure(job: PeerJob, _: object) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    origin = (manifest := Bundle.open(Path(job.bundle)).manifest).origin
    processor = transformers.AutoImageProcessor.from_pretrained(origin)
    network = transformers.AutoModel.from_pretrained(origin).eval()
    network = getattr(network, "vision_model", network)  # SigLIP also has a text encoder
    network.to(device := "cpu" if job.provider == "cpu" else "cuda")

    def embed(images: Image | list[Image]) -> torch.Tensor:
        inputs = processor(images=images, return_tensors="pt").to(device)
        return network(**inputs).pooler_output.cpu()

    if job.peer == "objects" and manifest.finder:
        find = _finder(manifest.finder.origin, device)
        time_loop(job, lambda image: embed(find(image.copy())))
    else:
        time_loop(job, embed)


def _finder(origin: str, device: str) -> Callable[[Image], list[Image]]:
    """A function that crops an image's best boxes: only as many as the benchmark has things."""
    processor = transformers.AutoProcessor.from_pretrained(origin)
    network = transformers.OwlViTForObjectDetection.from_pretrained(origin).eval().to(device)

    def find(image: Image) -> list[Image]:
        inputs = processor(text=[PROMPTS], images=image, return_tensors="pt").to(device)
        (found,) = processor.post_process_grounded_object_detection(
            network(**inputs), threshold=0, target_sizes=[image.shape[:2]]
        )
        best = torchvision.ops.nms(found["boxes"], found["scores"], 0.5)[: len(tabletop.NAMES)]
        return [cut(image, box) for box in found["boxes"][best].tolist()]

    return find


if __name__ == "__main__":
    process.run_child(_measure, PeerJob, grace_s=0)
