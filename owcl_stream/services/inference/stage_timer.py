"""The time that one source's frames spend in each stage."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class StageTimer:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("decode", "crop", "model", "head", "publish"), 0.0)

    @contextmanager
    def measure(self, stage: str) -> Iterator[None]:
        """Count this thread's processor time, so that waiting for a camera is left out."""
        start = time.thread_time()
        yield
        self.seconds[stage] += time.thread_time() - start

    def ms_per(self, frames: int) -> dict[str, float]:
        return {name: round(1000 * sum / max(frames, 1), 3) for name, sum in self.seconds.items()}
