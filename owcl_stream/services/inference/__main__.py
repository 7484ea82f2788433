"""The inference loop. It never blocks: if a recording's results pile up, it pauses that source."""

import logging
import threading
from contextlib import closing
from pathlib import Path

import cv2
from threadpoolctl import threadpool_limits

from owcl_stream.domain.presence import Presence
from owcl_stream.head import statistics
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.protocol import process, requests, sockets
from owcl_stream.protocol.publishing import Publisher
from owcl_stream.protocol.sightings import SightingSender
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.onnx_head import OnnxHead
from owcl_stream.services.inference.control import ControlHandler
from owcl_stream.services.inference.feeds import Feed, Feeds
from owcl_stream.services.inference.reporter import SightingReporter
from owcl_stream.services.inference.scheduler import BatchScheduler
from owcl_stream.services.inference.video_saver import VideoSaver, paths_for
from owcl_stream.services.settings import InferenceSettings
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.regions import Regions
from owcl_stream.storage.state import State

_CONTROL_POLL_MS = 15
_MAX_JOB_S = 1.0  # after this the watchdog's timeout begins
_MAX_UNACKNOWLEDGED = 1000  # predictions of one recording
_SHUTDOWN_TIMEOUT_S = 8  # for the learner to store the last sightings

log = logging.getLogger(__name__)


def infer(settings: InferenceSettings, stopping: threading.Event) -> None:
    threadpool_limits(1)  # the model needs the cores, and idle BLAS threads would spin on them
    cv2.setNumThreads(1)
    state, bundle = State(settings.state), Bundle.open(Path(settings.bundle))
    feeds = Feeds(settings.sources, bundle.manifest.preprocessing.size, settings.mode)
    is_one_crop_each = settings.mode != "objects" and all(spec.is_live for spec in settings.sources)
    backlog = len(feeds.all) if is_one_crop_each else None
    size = bundle.manifest.embedding_size
    threading.Thread(target=statistics.prepare, args=(size,)).start()  # while the model loads
    encoder = Encoder(bundle, settings.device, backlog, depth=2)
    log.info("running %s in %s on %s", bundle.manifest.origin, encoder.precision, encoder.provider)
    feeds.budget.is_model_on_cpu = encoder.provider == "cpu"
    pipeline = PerceptionPipeline(encoder, settings.mode)
    if not pipeline.finder:  # objects are classified one at a time, on the processor
        pipeline.onnx_head = encoder.in_worker(OnnxHead, encoder.provider, size).result()
    heads = HeadFileReader(state.head)
    reporters = {feed: SightingReporter(settings.records) for feed in feeds.all}
    presence = {feed: Presence() for feed in feeds.all}
    savers = _video_savers(feeds, settings.save)
    control = ControlHandler(feeds, pipeline, heads, Regions(state.regions), savers)
    publisher = Publisher(state.address("predictions"))
    learner = SightingSender(state.address("sightings"))
    control_thread = threading.Thread(target=_control_loop, args=(state, control, heads, stopping))
    control_thread.start()
    publisher.await_subscribers(["supervisor", *settings.awaited])
    feeds.start()

    scheduler, watchdog = BatchScheduler(feeds, pipeline, heads), process.WatchdogPing()
    watchdog()
    max_job_s = _MAX_JOB_S + (2 * pipeline.finder.start_s if pipeline.finder else 0)
    is_done = is_waiting = False
    while not (stopping.is_set() or is_done):
        has_progress = False
        for feed, detections in scheduler.poll(timeout_s=0.01 if is_waiting else 0.1):
            with feed.timer.measure("publish"):
                picture = detections.picture  # `predict` may scale it down
                assert picture is not None
                prediction = presence[feed].with_events(pipeline.predict(detections, heads.head))
                # First, so that a subscriber can ask about the frame as soon as it hears of it.
                control.add_frame(feed, detections, prediction, picture)
                publisher.send(prediction)
                if saver := savers.get(feed):
                    saver.add(picture, prediction, detections.seconds, not feed.is_recording)
                sightings = reporters[feed].update(pipeline.tracks(feed.name))
                learner.send(sightings, may_drop=not feed.is_recording)
            has_progress = True
        # This loop goes on if a model hangs, but the pings stop. A crowded frame has short jobs.
        job_s = encoder.longest_job_s()
        if job_s < max_job_s and (job_s or has_progress or not scheduler.in_progress):
            watchdog()
        have_ended = feeds.are_finished()
        for feed, reporter in reporters.items():
            if feed.state in ("down", "ended") and not feed.is_pending():
                pipeline.reset(feed.name)
                learner.send(reporter.update([]), may_drop=not feed.is_recording)
            feed.dropped_sightings = learner.dropped[feed.name]
        learner.exchange()
        lag = _pause_recordings(feeds, publisher, learner, savers)
        is_waiting = have_ended or learner.is_behind or lag >= _MAX_UNACKNOWLEDGED
        is_waiting |= any(saver.is_behind for saver in savers.values())
        is_saved = all(saver.is_done for saver in savers.values())
        is_done = have_ended and learner.is_done and is_saved and lag <= 0
        for heartbeat in control.heartbeats():
            publisher.send(heartbeat)

    watchdog.end()
    for reporter in reporters.values():
        learner.send(reporter.update([]), may_drop=False)
    for saver in savers.values():
        saver.close()
    learner.close(_SHUTDOWN_TIMEOUT_S)
    for feed in feeds.all:
        feed.dropped_sightings = learner.dropped[feed.name]
    for heartbeat in control.heartbeats(final=True):
        publisher.send(heartbeat)
    stopping.set()
    control_thread.join()
    publisher.close()
    sockets.flush()


def _video_savers(feeds: Feeds, path: str | None) -> dict[Feed, VideoSaver]:
    if not path:
        return {}
    for feed in feeds.all:
        feed.keeps_size = True
    paths = paths_for(Path(path), [feed.name for feed in feeds.all])
    return dict(zip(feeds.all, map(VideoSaver, paths), strict=True))


def _pause_recordings(
    feeds: Feeds, publisher: Publisher, learner: SightingSender, savers: dict[Feed, VideoSaver]
) -> float:
    """Pause the recordings whose results pile up, and return the largest lag in frames."""
    max_lag = 0.0
    for feed in feeds.all:
        if feed.is_recording:
            lag = feed.count - publisher.acknowledged(feed.name)
            is_saver_behind = feed in savers and savers[feed].is_behind
            feed.pause(lag >= _MAX_UNACKNOWLEDGED or learner.is_behind or is_saver_behind)
            max_lag = max(max_lag, lag)
    return max_lag


def _control_loop(
    state: State, control: ControlHandler, heads: HeadFileReader, stopping: threading.Event
) -> None:
    """Do the work that may block: load each new head, and answer the control socket."""
    server = sockets.Server(state.address("control"), requests.ToInference, control.answer)
    with closing(server):
        while not stopping.is_set():
            heads.refresh()
            server.serve(_CONTROL_POLL_MS)


if __name__ == "__main__":
    process.run_child(infer, InferenceSettings)
