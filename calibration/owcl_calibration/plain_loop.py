"""The peer in `owcl bench`: the loop that one would write with transformers alone."""

import json
import time
from pathlib import Path

import torch

from owcl_calibration.from_transformers import load
from owcl_stream import process
from owcl_stream.sources.frame import Frame
from owcl_stream.sources.video import Video


@torch.inference_mode()
def embed_video(model: str, video: str, device: str) -> None:
    """Prints when each frame's embedding was ready."""
    network, processor = load(model)
    network.to(device)
    times = []
    for frame in Video(Path(video)).frames():
        assert isinstance(frame, Frame)
        inputs = processor(images=frame.image, return_tensors="pt").to(device)
        network(**inputs).last_hidden_state[0, 0].cpu()
        times.append(time.perf_counter())
    print(json.dumps(times))


if __name__ == "__main__":
    process.run_child(lambda job, _: embed_video(*job), list[str], grace_s=0)
