"""The baseline in `owcl bench`: a plain inference loop that uses only transformers."""

from pathlib import Path

import torch

from owcl_calibration.export.from_transformers import load
from owcl_stream.domain.arrays import Image
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.tools.bench.peers import PeerJob, time_loop


@torch.inference_mode()
def _measure(job: PeerJob, _: object) -> None:
    network, processor = load(Bundle.open(Path(job.bundle)).manifest.origin)
    network.to(device := "cpu" if job.provider == "cpu" else "cuda")

    def embed(image: Image) -> torch.Tensor:
        inputs = processor(images=image, return_tensors="pt").to(device)
        return network(**inputs).last_hidden_state[0, 0].cpu()

    time_loop(job, embed)


if __name__ == "__main__":
    process.run_child(_measure, PeerJob, grace_s=0)
