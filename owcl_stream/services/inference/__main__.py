"""The inference loop. It never blocks: a recording whose results are not taken is paused."""

import logging
import threading
from contextlib import closing
from pathlib import Path

from threadpoolctl import threadpool_limits

from owcl_stream.head import statistics
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.tracker import Tracker
from owcl_stream.protocol import process, requests, sockets
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.onnx_head import OnnxHead
from owcl_stream.services.inference.control import Control
from owcl_stream.services.inference.feeds import Feeds
from owcl_stream.services.inference.recent import Moment
from owcl_stream.services.inference.scheduler import BatchScheduler
from owcl_stream.services.settings import InferenceSettings
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.regions import Regions
from owcl_stream.storage.state import State

_ERRANDS_EVERY_MS = 15
_MAX_UNACKNOWLEDGED = 1000  # predictions of one recording
_LAST_SIGHTINGS_S = 8  # for the learner to store them, once inference is told to stop

log = logging.getLogger(__name__)


def infer(settings: InferenceSettings, stopping: threading.Event) -> None:
    threadpool_limits(1)  # the cores are the model's; BLAS threads would spin on them
    state, bundle = State(settings.state), Bundle.open(Path(settings.bundle))
    feeds = Feeds(settings.sources, bundle.manifest.preprocessing.size)
    backlog = len(feeds.all) if all(spec.is_live for spec in settings.sources) else None
    size = bundle.manifest.embedding_size
    threading.Thread(target=statistics.prepare, args=(size,)).start()  # while the model loads
    encoder = Encoder(bundle, settings.device, backlog)
    log.info("running %s in %s on %s", bundle.manifest.origin, encoder.precision, encoder.provider)
    resident = encoder.in_worker(OnnxHead, encoder.provider, size).result()
    heads = HeadFileReader(state.head)
    watches = {feed: Tracker(feed.name, bundle) for feed in feeds.all}
    control = Control(feeds, encoder, heads, Regions(state.regions))
    publisher = sockets.Publisher(state.address("predictions"))
    learner = sockets.Sender(state.address("sightings"))
    errands = threading.Thread(target=_run_errands, args=(state, control, heads, stopping))
    errands.start()
    publisher.await_subscribers(["supervisor", *settings.awaited])
    feeds.start()

    conveyor, pulse = BatchScheduler(feeds, encoder, resident, heads), process.WatchdogPing()
    pulse()
    is_done = is_held = False
    while not (stopping.is_set() or is_done):
        for frame, seen in conveyor.turn(timeout_s=0.01 if is_held else 0.1):
            feed, shot, watch = frame.feed, frame.shot, watches[frame.feed]
            with feed.stages.timing("publish"):
                prediction = watch.predict(shot, seen.embedding, seen.verdict, seen.head)
                publisher.send(prediction)
                control.note(feed, Moment(shot, seen.embedding, prediction), frame.picture)
                learner.send(watch.reports(), may_drop=not feed.is_recording)
            pulse()
        if not conveyor.is_waiting_for_the_model():  # a model that hangs leaves this loop turning
            pulse()
        have_ended = feeds.are_finished()
        for feed, watch in watches.items():
            if feed.state in ("down", "ended") and not feed.is_pending():
                learner.send(watch.end_sighting(), may_drop=not feed.is_recording)
            feed.dropped_sightings = learner.dropped[feed.name]
        learner.exchange()
        lag = _pause_recordings(feeds, publisher, learner)
        is_held = have_ended or learner.is_behind or lag >= _MAX_UNACKNOWLEDGED
        is_done = have_ended and learner.is_done and lag <= 0
        for heartbeat in control.heartbeats():
            publisher.send(heartbeat)

    pulse.end()
    for watch in watches.values():
        learner.send(watch.end_sighting(), may_drop=False)
    learner.close(_LAST_SIGHTINGS_S)
    for feed in feeds.all:
        feed.dropped_sightings = learner.dropped[feed.name]
    for heartbeat in control.heartbeats(final=True):
        publisher.send(heartbeat)
    stopping.set()
    errands.join()
    publisher.close()
    sockets.flush()


def _pause_recordings(feeds: Feeds, publisher: sockets.Publisher, learner: sockets.Sender) -> float:
    """Hold back those whose results pile up. Returns the most frames that one is ahead by."""
    longest = 0.0
    for feed in feeds.all:
        if feed.is_recording:
            lag = feed.count - publisher.acknowledged(feed.name)
            feed.pause(lag >= _MAX_UNACKNOWLEDGED or learner.is_behind)
            longest = max(longest, lag)
    return longest


def _run_errands(
    state: State, control: Control, heads: HeadFileReader, stopping: threading.Event
) -> None:
    """Everything that may wait: loading a new head, and answering the control socket."""
    server = sockets.Server(state.address("control"), requests.ToInference, control.answer)
    with closing(server):
        while not stopping.is_set():
            heads.refresh()
            server.serve(_ERRANDS_EVERY_MS)


if __name__ == "__main__":
    process.run_child(infer, InferenceSettings)
