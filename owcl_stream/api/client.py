"""The client of a running pipeline."""

import io
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from math import inf
from pathlib import Path

from owcl_stream.api.base import LearnerApi
from owcl_stream.domain import labels
from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError, Stale
from owcl_stream.domain.events import DetectedObject, Heartbeat, Message, ObjectEvent, Prediction
from owcl_stream.domain.presence import Presence
from owcl_stream.perception.crops import resized
from owcl_stream.protocol import curve, keys, replies, requests, sockets
from owcl_stream.protocol.publishing import Subscriber
from owcl_stream.protocol.remote import SOCKETS, Remote
from owcl_stream.protocol.sockets import Reply
from owcl_stream.sources import images
from owcl_stream.storage.state import Folder, State

_RETRY_S, _MAX_WAIT_S = 0.05, 60.0
_PROBE_TIMEOUT_S = 2.0


class FrameEvent(ObjectEvent, frozen=True, kw_only=True):
    """An event, with the prediction of the frame that confirmed it."""

    prediction: Prediction


@dataclass
class _Silence:
    """How long a source has sent no prediction, not counting time spent in the caller's code."""

    waited_s: float = 0.0
    heartbeats: int = 0  # one arrives each second, so they measure time for a caller that lags
    error: str | None = None

    @property
    def seconds(self) -> float:
        return max(self.waited_s, self.heartbeats - 1)


class Client(LearnerApi):
    """Reads the predictions of the pipeline on a state, and teaches it. It is thread-safe.

    For a pipeline on another machine, `state` is its `tcp://HOST:PORT`, `key` is the file of your
    secret key, and `server_key` is the file of its public key.
    """

    def __init__(
        self,
        state: Folder | None = None,
        *,
        timeout_s: float = 30.0,
        key: Folder | None = None,
        server_key: Folder | None = None,
    ) -> None:
        self._remote = _remote(state, key, server_key)
        self._location = self._remote or State(state)
        self._timeout_s = timeout_s

    def wait_until_ready(self, source: str | None = None, *, timeout_s: float | None = 60) -> None:
        """Wait until the pipeline runs, takes lessons, and has a prediction from every source.

        Raises `Stale` if a source has failed, and an error with the code `timeout` after that time.
        """
        deadline = _deadline(timeout_s)
        while obstacle := self._obstacle(source):
            if time.monotonic() >= deadline:
                cause = f"the pipeline is not ready after {timeout_s:g} s: {obstacle.cause}"
                raise OwclError(cause, obstacle.hint, "timeout")
            time.sleep(_RETRY_S)

    def predictions(
        self, source: str | None = None, *, stale_after_s: float = 5.0
    ) -> Iterator[Prediction]:
        """Yield every prediction from now until the sources end.

        Raises `Stale` if a source fails, or gives no prediction for `stale_after_s`.
        """
        return self._predictions(source, stale_after_s, inf)

    def latest(self, source: str | None = None, *, stale_after_s: float = 1.0) -> Prediction:
        """The newest prediction. Raises `Stale` if its frame is older than `stale_after_s`."""
        try:
            sources = self._sources(source, timeout_s=max(stale_after_s, 1.0))
        except OwclError as error:
            raise Stale(error.cause, error.hint) from None
        newest = min(sources, key=lambda status: inf if status.age_s is None else status.age_s)
        if newest.latest is None or newest.age_s is None or newest.age_s > stale_after_s:
            cause = newest.heartbeat.error or f"the source is {newest.heartbeat.state}"
            raise Stale(f"no prediction in the last {stale_after_s:g} s: {cause}")
        return newest.latest

    def sources(self) -> list[Heartbeat]:
        """The state, counters and provider of each source."""
        return [status.heartbeat for status in self._sources(None)]

    def events(
        self, source: str | None = None, *, stale_after_s: float = 5.0
    ) -> Iterator[FrameEvent]:
        """Yield an event whenever an object appears, changes its name or zones, or leaves.

        Whatever is in view at the start appears first. It ends and raises as `predictions` does.
        """
        return self._events(source, stale_after_s, inf)

    def wait_for(
        self,
        label: str,
        source: str | None = None,
        *,
        zone: str | None = None,
        timeout_s: float | None = None,
        stale_after_s: float = 5.0,
    ) -> FrameEvent:
        """Wait until an object with this steady label is in view, or in a zone.

        The error's code is `timeout` after that time, and `not_found` if the sources end first, or
        have no such zone.
        """
        wanted, deadline = labels.key(labels.clean(label)), _deadline(timeout_s)
        zone = None if zone is None else self._checked_zone(zone, source)
        with closing(self._events(source, stale_after_s, deadline)) as events:
            for event in events:
                is_named = labels.key(event.object.steady_label or "") == wanted
                if is_named and event.kind != "left" and zone in (None, *event.object.zones):
                    return event
        missing = f"no {label!r} was seen" + (f" in the zone {zone!r}" if zone else "")
        if time.monotonic() >= deadline:
            raise OwclError(f"{missing} within {timeout_s:g} s", code="timeout")
        raise OwclError(f"{missing} before the sources ended", code="not_found")

    def picture(self, of: Prediction | FrameEvent) -> Image:
        """The frame of a recent prediction or event, as an RGB array that its boxes fit."""
        prediction = of.prediction if isinstance(of, FrameEvent) else of
        if not isinstance(prediction, Prediction):
            raise OwclError(f"a {type(of).__name__} has no frame", "give its prediction")
        return resized(self._picture(prediction), prediction.width, prediction.height)

    def correct(
        self,
        sighting: DetectedObject | ObjectEvent | Prediction | replies.SeenSighting | str,
        label: str,
    ) -> replies.Learned:
        """Give an object its right name. A prediction stands for its main object."""
        if isinstance(sighting, ObjectEvent):
            sighting = sighting.object
        if isinstance(sighting, replies.SeenSighting):
            sighting = sighting.id
        if isinstance(sighting, Prediction) and not sighting.objects:
            raise OwclError("the prediction has no object to correct", code="not_found")
        id = sighting.sighting if isinstance(sighting, DetectedObject | Prediction) else sighting
        return self.label([id], label, correct=True)

    def _events(
        self, source: str | None, stale_after_s: float, deadline: float
    ) -> Generator[FrameEvent, None, None]:
        # A prediction's own `events` would not tell a newcomer what is in view already.
        presence = defaultdict[str, Presence](Presence)
        with closing(self._predictions(source, stale_after_s, deadline)) as predictions:
            for prediction in predictions:
                for event in presence[prediction.source].update(prediction):
                    yield FrameEvent(
                        event.kind, event.object, event.previous, prediction=prediction
                    )

    def _predictions(
        self, source: str | None, stale_after_s: float, deadline: float
    ) -> Generator[Prediction, None, None]:
        self._check_running()
        address = self._location.address("predictions")
        with closing(Subscriber(address, remote=self._remote)) as subscriber:
            beats = [_check_not_failed(status.heartbeat) for status in self._sources(source)]
            alive = {beat.source: _Silence() for beat in beats if beat.state != "ended"}
            while alive and time.monotonic() < deadline:
                name, longest = max(alive.items(), key=lambda item: item[1].seconds)
                if longest.seconds > stale_after_s:
                    hint = longest.error or "see `owcl status`"
                    raise Stale(f"no prediction from {name} for {stale_after_s:g} s", hint)
                start = time.monotonic()
                wait_s = min(stale_after_s - longest.seconds, deadline - start, _MAX_WAIT_S)
                event = subscriber.receive(wait_s + 0.001)
                for silence in alive.values():
                    silence.waited_s += time.monotonic() - start
                if not event or event.source not in alive:
                    continue
                if isinstance(event, Prediction):
                    alive[event.source] = _Silence()
                    yield event
                elif _check_not_failed(event).state == "ended":
                    del alive[event.source]
                else:
                    alive[event.source].heartbeats += 1
                    alive[event.source].error = event.error

    def _checked_zone(self, zone: str, source: str | None) -> str:
        """The zone's own name. Waiting in one that does not exist would never end."""
        zone, zones = labels.clean(zone), set[str]()
        for status in self._sources(source):
            if status.heartbeat.state == "ended":  # it may no longer say which zones it had
                return zone
            request = requests.GetPreview(status.heartbeat.source)
            zones.update(self._send("control", request, replies.Preview).zones)
        if zone not in zones:
            hint = f"choose from {', '.join(map(repr, sorted(zones)))}" if zones else None
            raise OwclError(f"there is no zone {zone!r}", hint, "not_found")
        return zone

    def _picture(self, prediction: Prediction) -> Image:
        request = requests.GetPicture(prediction.source, prediction.frame, prediction.captured_at)
        jpeg = self._send("control", request, replies.Picture).image
        return images.decode(io.BytesIO(jpeg), "the picture")

    def _obstacle(self, source: str | None) -> OwclError | None:
        """Why the pipeline is not ready, if it may yet become so."""
        try:
            statuses = self._sources(source, _PROBE_TIMEOUT_S)
            self._send("learner", requests.GetVersions(), replies.Versions, _PROBE_TIMEOUT_S)
        except OwclError as error:
            if error.code not in ("unavailable", "timeout"):
                raise
            return error
        beats = [_check_not_failed(status.heartbeat) for status in statuses]
        for beat in beats:
            if beat.state == "down" or not (beat.frames or beat.state == "ended"):
                return OwclError(beat.error or f"{beat.source} has given no frame")
        return None

    def _sources(
        self, name: str | None, timeout_s: float | None = None
    ) -> list[replies.SourceStatus]:
        sources = self._send("control", requests.GetSources(), replies.Sources, timeout_s).sources
        if chosen := [status for status in sources if name in (None, status.heartbeat.source)]:
            return chosen
        names = ", ".join(repr(status.heartbeat.source) for status in sources)
        raise OwclError(f"the pipeline has no source {name!r}", f"choose from {names}", "not_found")

    def _ask(self, request: requests.ToLearner, reply: type[Reply]) -> Reply:
        return self._send("learner", request, reply)

    def _send(
        self, socket: str, request: Message, reply: type[Reply], timeout_s: float | None = None
    ) -> Reply:
        self._check_running()
        address, timeout_s = self._location.address(socket), timeout_s or self._timeout_s
        return sockets.ask(address, request, reply, timeout_s, self._remote)

    def _check_running(self) -> None:
        if isinstance(self._location, State) and not self._location.is_running():
            cause = f"no pipeline is running on {self._location.folder}"
            raise OwclError(cause, "start `owcl run`", "unavailable")


def _deadline(timeout_s: float | None) -> float:
    return inf if timeout_s is None else time.monotonic() + timeout_s


def _check_not_failed(beat: Heartbeat) -> Heartbeat:
    if beat.failed:
        raise Stale(str(beat.error))
    return beat


def _remote(where: Folder | None, key: Folder | None, server_key: Folder | None) -> Remote | None:
    if not (isinstance(where, str) and where.startswith(curve.SCHEME)):
        if key or server_key:
            raise OwclError(f"keys need a network address, not {where}", "write tcp://HOST:PORT")
        return None
    host, port = curve.parse_address(where, len(SOCKETS))
    if host == "*":
        raise OwclError(f"{where} has no host", "give the host name or IP address of the robot")
    if not (key and server_key):
        raise OwclError(f"{where} needs key and server_key", "give the files of both keys")
    public = keys.read_public(Path(server_key).expanduser())
    return Remote(host, port, public, keys.read_secret(Path(key).expanduser()))
