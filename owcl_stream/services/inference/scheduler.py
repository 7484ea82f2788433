"""Frames go through the model's lanes side by side, and come out in the order of their arrival."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from owcl_stream.domain.arrays import Floats
from owcl_stream.head.base import Head, Verdict
from owcl_stream.perception.encoder import Encoder
from owcl_stream.runtime.onnx_head import OnnxHead
from owcl_stream.services.inference.feeds import Feed, Feeds, Taken
from owcl_stream.storage.head_file import HeadFileReader


@dataclass(frozen=True)
class Seen:
    embedding: Floats
    verdict: Verdict
    head: Head

    def by(self, head: Head) -> "Seen":
        if head is self.head:
            return self
        return Seen(self.embedding, head.classify(self.embedding[None])[0], head)


@dataclass(frozen=True)
class _Load:
    frames: list[Taken]
    seen: "Future[list[Seen]] | None"  # of those that are not reused

    def is_done(self) -> bool:
        return not self.seen or self.seen.done()


class BatchScheduler:
    def __init__(
        self, feeds: Feeds, encoder: Encoder, resident: OnnxHead, heads: HeadFileReader
    ) -> None:
        self._feeds, self._encoder, self._resident, self._heads = feeds, encoder, resident, heads
        # A GPU's next batch is cropped early. For one camera that would only serve older frames.
        self._room = encoder.workers + (encoder.step > 1)
        self._loads: deque[_Load] = deque()
        self._last: dict[Feed, Seen] = {}
        self._croppers = ThreadPoolExecutor(encoder.step, "crop")

    def turn(self, timeout_s: float) -> Iterator[tuple[Taken, Seen]]:
        """Wait for work, load a free lane, and give the frames that are done."""
        self._feeds.wait(lambda: self._can_load() or self._can_unload(), timeout_s)
        if self._can_load():
            self._load()
        while self._can_unload():
            load = self._loads.popleft()
            fresh = iter(load.seen.result() if load.seen else ())
            for one in load.frames:
                seen = self._last[one.feed] if one.shot.is_reused else next(fresh)
                self._last[one.feed] = seen = seen.by(self._heads.head)
                yield one, seen
                one.done()

    def is_waiting_for_the_model(self) -> bool:
        return bool(self._loads)

    def _can_load(self) -> bool:
        busy = sum(not load.is_done() for load in self._loads)
        return busy < self._room and self._feeds.any_waiting()

    def _can_unload(self) -> bool:
        return bool(self._loads) and self._loads[0].is_done()

    def _load(self) -> None:
        frames, seen = self._feeds.cropped(self._encoder.step, self._croppers), None
        if fresh := [one for one in frames if not one.shot.is_reused]:
            seen = self._encoder.in_worker(self._see, fresh)
            seen.add_done_callback(lambda _: self._feeds.wake())
        self._loads.append(_Load(frames, seen))

    def _see(self, frames: Sequence[Taken]) -> list[Seen]:
        start = time.perf_counter()
        embeddings, on_device = self._encoder.run([one.shot.crop for one in frames])
        embedded, head = time.perf_counter(), self._heads.head
        verdicts = self._resident.classify(head, embeddings, on_device)
        judged = time.perf_counter()
        for one in frames:
            one.feed.stages.seconds["model"] += (embedded - start) / len(frames)
            one.feed.stages.seconds["head"] += (judged - embedded) / len(frames)
        return [Seen(*pair, head) for pair in zip(embeddings, verdicts, strict=True)]
