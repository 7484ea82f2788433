"""The whole product, run from a program: inference, the learner, the inbox and the console."""

import atexit
import time
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from owcl_stream.api import pipeline_sources
from owcl_stream.api.client import Client
from owcl_stream.api.frame_sender import FrameSender
from owcl_stream.api.input_image import AnyImage, Boxes, InputImage
from owcl_stream.api.pipeline_sources import Sources
from owcl_stream.api.running import running
from owcl_stream.api.supervisor_thread import SupervisorThread
from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError, Unanswered
from owcl_stream.domain.events import Message, Prediction
from owcl_stream.head.base import Kind
from owcl_stream.perception.crops import Region, check_zones
from owcl_stream.protocol import replies
from owcl_stream.protocol.ports import LOOPBACK
from owcl_stream.protocol.sockets import Reply
from owcl_stream.runtime.selection import Device
from owcl_stream.services.console import console_listener, registry
from owcl_stream.services.learner import binding
from owcl_stream.sources import seeking
from owcl_stream.storage.annotated import video_file
from owcl_stream.storage.regions import Regions
from owcl_stream.storage.state import Folder, State

Self = TypeVar("Self", bound="Pipeline")

_DEFAULT_STREAM = "program"
_POLL_S = 0.005


class Pipeline(Client):
    """Runs what `owcl run` does, and is a client of it. Use it in a `with` block.

    `sources` are read by the pipeline. `streams` names the cameras whose frames the program gives
    to `push` or `classify`; there is one if there are no sources.
    """

    def __init__(
        self,
        state: Folder | None = None,
        sources: Sources = (),
        *,
        streams: str | Iterable[str] = (),
        model: Folder | None = None,
        device: Device = "auto",
        head: Kind | None = None,
        strictness: float | None = None,
        whole_frame: bool | None = None,
        zones: Mapping[str, Region] | None = None,
        keep_days: float | None = None,
        keep_mb: float | None = None,
        save: Folder | None = None,
        console: bool = True,
        host: str = LOOPBACK,
        port: int | None = None,
        token: str | None = None,
        timeout_s: float = 30.0,
    ) -> None:
        self._state = State(state)
        super().__init__(self._state.folder, timeout_s=timeout_s)
        specs = pipeline_sources.specs_of(sources)
        names = [streams] if isinstance(streams, str) else list(streams)
        self._streams = names or ([] if specs else [_DEFAULT_STREAM])
        specs += pipeline_sources.stream_specs(self._streams, self._state)
        pipeline_sources.check_distinct(specs)
        common_zones = check_zones((zones or {}).items())
        self._specs = [replace(spec, zones=common_zones | spec.zones) for spec in specs]
        self._model, self._device = None if model is None else str(model), device
        self._settings = {
            "head": head,
            "strictness": strictness,
            "whole_frame": whole_frame,
            "keep_days": keep_days,
            "keep_mb": keep_mb,
        }
        self._save = None if save is None else video_file.check_path(Path(save))
        self._console = (host, port, token) if console else None
        self._stack = ExitStack()
        self._thread: SupervisorThread | None = None
        self._senders: dict[str, FrameSender] = {}  # by stream
        self._taught_version = self._used_version = 0  # of the head

    def __enter__(self: Self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def console_url(self) -> str | None:
        """The console's address, with its token, while it runs."""
        return next(iter(registry.urls(self._state)), None) if self._thread else None

    def start(self: Self) -> Self:
        """Start the processes, and return once they work. Outside a `with` block, call `close`."""
        if self._thread:
            return self
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def close(self) -> None:
        """Stop every process, once the last sightings are stored and the videos are finished."""
        atexit.unregister(self.close)
        self._thread, self._senders = None, {}
        self._stack.close()

    def wait(self) -> None:
        """Wait until the sources end. Predictions that have not been read are discarded."""
        self._running_thread().wait_for_the_end()

    def push(self, image: AnyImage, boxes: Boxes = None, *, stream: str | None = None) -> None:
        """Give a stream its next frame, without waiting. As a camera's, it may be dropped."""
        sender = self._sender(stream)
        sender.push(InputImage.of(image, boxes, sender.gain))

    def classify(
        self, image: AnyImage, boxes: Boxes = None, *, stream: str | None = None
    ) -> Prediction:
        """Give a stream its next frame, and return the prediction, once every object is judged."""
        sender = self._sender(stream)
        picture = InputImage.of(image, boxes, sender.gain)
        self._wait_for_the_last_lesson()
        prediction = sender.classify(picture, self._running_thread(), self._timeout_s)
        return replace(prediction, file=picture.file)

    def _start(self) -> None:
        atexit.register(self.close)
        enter, state = self._stack.enter_context, self._state
        regions = Regions(state.regions)
        specs = [pipeline_sources.validate(spec, None, regions) for spec in self._specs]
        console = enter(console_listener.opened(state, *self._console)) if self._console else None
        bundle = binding.bundle_for(state, self._model)
        supervisor = enter(
            running(state, bundle, self._device, specs, console, None, self._save, **self._settings)
        )
        regions.save()  # it holds the key that the sources' names were derived from
        thread = enter(closing(SupervisorThread(supervisor, specs, state)))
        own = specs[len(specs) - len(self._streams) :]
        for name, spec in zip(self._streams, own, strict=True):
            self._senders[name] = enter(closing(FrameSender(name, spec.where)))
        thread.wait_until_started(self._streams)
        self._thread = thread

    def _running_thread(self) -> SupervisorThread:
        if not (thread := self._thread):
            hint = "use it in a `with` block, or call its `start`"
            raise OwclError("the pipeline is not running", hint, "unavailable")
        thread.check()
        return thread

    def _sender(self, stream: str | None) -> FrameSender:
        self._check_running()
        name = self._streams[0] if stream is None and len(self._streams) == 1 else stream
        if name in self._senders:
            return self._senders[name]
        if not self._streams:
            raise OwclError("the pipeline takes no frames", "give it `streams`", "not_found")
        cause = "name the frame's stream" if name is None else f"there is no stream {name!r}"
        raise OwclError(cause, f"choose from {', '.join(map(repr, self._streams))}", "not_found")

    def _wait_for_the_last_lesson(self) -> None:
        """Inference loads a new head a moment after the learner has acknowledged its lesson."""
        deadline = time.monotonic() + self._timeout_s
        while self._used_version < self._taught_version:
            if time.monotonic() > deadline:
                raise Unanswered("inference has not loaded the last lesson", "see `owcl status`")
            time.sleep(_POLL_S)
            self._used_version = self.sources()[0].head_version

    def _predictions(
        self, source: str | None, stale_after_s: float, deadline: float
    ) -> Generator[Prediction, None, None]:
        thread = self._running_thread()
        if thread.backlog or thread.has_ended:
            yield from thread.unread_predictions(source, deadline)
        else:
            yield from super()._predictions(source, stale_after_s, deadline)

    def _picture(self, prediction: Prediction) -> Image:
        if prediction.file and self._running_thread().backlog:  # it plays ahead of its reader
            return seeking.read_frame(Path(prediction.file), prediction.position_s)
        return super()._picture(prediction)

    def _obstacle(self, source: str | None) -> OwclError | None:
        """A stream is ready for its first frame, and a recording for its reader."""
        thread = self._running_thread()
        if not thread.has_ended:
            for name in [source] if source else [beat.source for beat in thread.heartbeats()]:
                if name not in self._streams and (obstacle := super()._obstacle(name)):
                    return obstacle
        return None

    def _send(
        self, socket: str, request: Message, reply: type[Reply], timeout_s: float | None = None
    ) -> Reply:
        answer = super()._send(socket, request, reply, timeout_s)
        if isinstance(answer, replies.Learned):
            self._taught_version = max(self._taught_version, answer.head_version)
        return answer

    def _check_running(self) -> None:
        self._running_thread()
