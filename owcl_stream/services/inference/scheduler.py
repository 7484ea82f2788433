"""Batches the crops of all sources for the encoder's workers, and keeps the frames in order."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from owcl_stream.perception.detections import Detections
from owcl_stream.perception.pipeline import Job, PerceptionPipeline
from owcl_stream.services.inference.feeds import Feed, Feeds
from owcl_stream.storage.head_file import HeadFileReader


class BatchScheduler:
    def __init__(self, feeds: Feeds, pipeline: PerceptionPipeline, heads: HeadFileReader) -> None:
        self._feeds, self._pipeline, self._heads = feeds, pipeline, heads
        self._batch_size = 1 if pipeline.finder else pipeline.encoder.worker_batch_size
        # A GPU's next batch is cropped in advance. For one camera that would only add latency.
        self._max_jobs = pipeline.encoder.workers + (self._batch_size > 1)
        if pipeline.finder:  # each source's stream gives its own crops to the workers
            self._max_jobs = len(feeds.all)
        self._crop_pool = ThreadPoolExecutor(self._batch_size, "crop")
        self.in_progress = list[tuple[list[Detections], list[Job]]]()

    def poll(self, timeout_s: float) -> Iterator[tuple[Feed, Detections]]:
        """Wait for work, give a batch to a free worker, and yield the frames that are embedded."""
        self._feeds.wait(lambda: self._can_submit() or self._finished() is not None, timeout_s)
        if self._can_submit():
            frames = self._feeds.cropped(self._batch_size, self._crop_pool)
            jobs = self._pipeline.submit(frames, self._heads.head)
            for job in jobs:
                job.add_done_callback(lambda _: self._feeds.wake())
            self.in_progress.append((frames, jobs))
        while (index := self._finished()) is not None:
            frames, jobs = self.in_progress.pop(index)
            served = [self._feeds.of(frame) for frame in frames if not frame.is_reused]
            for model_s, head_s in [job.result() for job in jobs]:
                for feed in served:
                    feed.timer.seconds["model"] += model_s / len(served)
                    feed.timer.seconds["head"] += head_s / len(served)
                    feed.job_s = model_s + head_s
            for detections in frames:
                yield (feed := self._feeds.of(detections)), detections
                feed.in_progress -= 1

    def _can_submit(self) -> bool:
        running = sum(not job.done() for _, jobs in self.in_progress for job in jobs)
        return running < self._max_jobs and self._feeds.any_waiting()

    def _finished(self) -> int | None:
        """The index of a batch that is done, and that no frame of the same sources is ahead of."""
        behind = set[str]()
        for index, (frames, jobs) in enumerate(self.in_progress):
            sources = {frame.source for frame in frames}
            if behind.isdisjoint(sources) and all(job.done() for job in jobs):
                return index
            behind |= sources
        return None
