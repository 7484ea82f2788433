"""The baseline in `owcl bench`: a plain inference loop that uses only transformers."""

from pathlib import Path

import torch
import transformers

from owcl_stream.domain.arrays import Image
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.tools.bench.peers import PeerJob, time_loop


@torch.inference_mode()
def _measure(job: PeerJob, _: object) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    origin = Bundle.open(Path(job.bundle)).manifest.origin
    processor = transformers.AutoImageProcessor.from_pretrained(origin)
    network = transformers.AutoModel.from_pretrained(origin).eval()
    network = getattr(network, "vision_model", network)  # SigLIP also has a text encoder
    network.to(device := "cpu" if job.provider == "cpu" else "cuda")

    def embed(image: Image) -> torch.Tensor:
        inputs = processor(images=image, return_tensors="pt").to(device)
        return network(**inputs).pooler_output[0].cpu()

    time_loop(job, embed)


if __name__ == "__main__":
    process.run_child(_measure, PeerJob, grace_s=0)
