"""The inference loop. It never blocks: a recording whose results are not taken is paused."""

import logging
import threading
from contextlib import closing
from pathlib import Path

from threadpoolctl import threadpool_limits

from owcl_stream import process
from owcl_stream.backbone.bundle import Bundle
from owcl_stream.backbone.session import Backbone
from owcl_stream.head import checked
from owcl_stream.inference.control import Control
from owcl_stream.inference.conveyor import Conveyor
from owcl_stream.inference.feeds import Feeds
from owcl_stream.inference.recent import Moment
from owcl_stream.inference.regions import Regions
from owcl_stream.inference.resident import Resident
from owcl_stream.inference.settings import Settings
from owcl_stream.inference.sightings import Watch
from owcl_stream.state import State
from owcl_stream.wire import requests, sockets
from owcl_stream.wire.headfile import Follower

_ERRANDS_EVERY_MS = 15
_MAX_UNACKNOWLEDGED = 1000  # predictions of one recording
_LAST_SIGHTINGS_S = 8  # for the learner to store them, once inference is told to stop

log = logging.getLogger(__name__)


def infer(settings: Settings, stopping: threading.Event) -> None:
    threadpool_limits(1)  # the cores are the model's; BLAS threads would spin on them
    state, bundle = State(settings.state), Bundle.open(Path(settings.bundle))
    feeds = Feeds(settings.sources, bundle.manifest.preprocessing.size)
    backlog = len(feeds.all) if all(spec.is_live for spec in settings.sources) else None
    size = bundle.manifest.embedding_size
    threading.Thread(target=checked.prepare, args=(size,)).start()  # while the model loads
    backbone = Backbone(bundle, settings.device, backlog)
    log.info(
        "running %s in %s on %s", bundle.manifest.origin, backbone.precision, backbone.provider
    )
    resident = backbone.in_lane(Resident, backbone.provider, size).result()
    heads = Follower(state.head)
    watches = {feed: Watch(feed.name, bundle) for feed in feeds.all}
    control = Control(feeds, backbone, heads, Regions(state.regions))
    publisher = sockets.Publisher(state.address("predictions"))
    learner = sockets.Sender(state.address("sightings"))
    errands = threading.Thread(target=_run_errands, args=(state, control, heads, stopping))
    errands.start()
    publisher.await_subscribers(["supervisor", *settings.awaited])
    feeds.start()

    conveyor, pulse = Conveyor(feeds, backbone, resident, heads), process.Pulse()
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
    state: State, control: Control, heads: Follower, stopping: threading.Event
) -> None:
    """Everything that may wait: loading a new head, and answering the control socket."""
    server = sockets.Server(state.address("control"), requests.ToInference, control.answer)
    with closing(server):
        while not stopping.is_set():
            heads.refresh()
            server.serve(_ERRANDS_EVERY_MS)


if __name__ == "__main__":
    process.run_child(infer, Settings)
