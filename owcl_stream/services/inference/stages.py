"""Where one source's time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

Stage = Literal["decode", "crop", "model", "head", "publish"]


class Stages:
    def __init__(self) -> None:
        self.seconds: dict[Stage, float] = dict.fromkeys(get_args(Stage), 0.0)

    @contextmanager
    def timing(self, stage: Stage) -> Iterator[None]:
        """By this thread's processor time, as waiting for a camera is no work."""
        start = time.thread_time()
        yield
        self.seconds[stage] += time.thread_time() - start

    def ms_per(self, frames: int) -> dict[str, float]:
        return {name: round(1000 * sum / max(frames, 1), 3) for name, sum in self.seconds.items()}
