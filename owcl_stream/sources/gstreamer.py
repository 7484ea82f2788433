"""A GStreamer pipeline.

It runs under `gst-launch-1.0` and not in OpenCV, whose wheels are built without GStreamer.
"""

import os
import re
import select
import shlex
import shutil
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress

import av

from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import logins, video
from owcl_stream.sources.frame import FIRST_FRAME_S, NEXT_FRAME_S, Frame, SourceFailed, no_frames

_LAUNCH = "gst-launch-1.0"
# The kernel kills the child when its parent thread ends. A closed pipe would not stop a hung child.
_KILL_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"] if sys.platform == "linux" else []
# y4menc writes rows with their padding, so frames are scaled to a size that needs no padding.
_SINK = (
    " ! videoconvert ! videoscale ! video/x-raw,format=I420,width=[8,16384,8],height=[2,16384,2]"
    " ! y4menc ! fdsink"
)
_ADDRESS = re.compile(r"\w+://(?:(?!\s!\s|\s[\w-]+\s*=).)*", re.DOTALL)  # to the next property
_PASSWORD = re.compile(r"""\s(?:\w+-pw|pass(?:word|phrase))\s*=\s*(?:"[^"]*"|'[^']*'|\\.|\S)+""")


class GStreamer:
    def __init__(self, pipeline: str) -> None:
        pipeline = _ADDRESS.sub(lambda url: logins.encoded(url[0]), pipeline)
        public = _PASSWORD.sub("", pipeline)
        self.name = _ADDRESS.sub(lambda url: _without_path(url[0]), public)
        self.identity = " ".join(
            _ADDRESS.sub(lambda url: "".join(logins.split(url[0])), public).split()
        )
        self.has_path = any(logins.split(url)[1] for url in _ADDRESS.findall(public))
        self.release_1_name = logins.without_logins(public)
        if not shutil.which(_LAUNCH):
            hint = "install gstreamer1.0-tools and gstreamer1.0-plugins-good"
            raise OwclError(f"a GStreamer source needs {_LAUNCH}", hint, "missing_dependency")
        try:
            self._arguments = shlex.split(re.sub(r"!\s*appsink[^!]*$", "", pipeline) + _SINK)
        except ValueError:
            raise OwclError(f"the pipeline {self.name} has an unclosed quote", "close it") from None
        # A lost RTSP server looks like the normal end of a stream.
        self._may_end = not re.search(r"rtsps?t?://", pipeline)
        self._has_run = False

    def frames(self) -> Iterator[Frame]:
        with closing(_PipelineProcess(self._arguments)) as launch:
            with suppress(av.FFmpegError), av.open(launch, "r", "yuv4mpegpipe") as container:
                for frame in video.decode(container, live=True):
                    self._has_run = True
                    yield frame
            cause = launch.failure()
        if not cause and self._may_end:
            return
        if self._has_run or not re.search(r"erroneous pipeline|Unauthorized", cause):
            raise no_frames(self.name, cause or "the stream ended")
        message = f"{self.name} cannot be read: {cause}"
        if "Unauthorized" in cause:
            raise SourceFailed(message, "the user or password is wrong or missing", "unauthorized")
        raise SourceFailed(message)


def _without_path(url: str) -> str:
    origin, path = logins.split(url)
    return origin + (path[-1] if path.endswith(("'", '"')) else "")  # the property's closing quote


class _PipelineProcess:
    """One run of a pipeline, as a file object that ends when no data arrives in time."""

    def __init__(self, arguments: list[str]) -> None:
        self._child = subprocess.Popen(
            [*_KILL_WITH_PARENT, _LAUNCH, "--quiet", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"LANGUAGE": "C"},  # its messages are parsed, so not translated
        )
        self._timeout_s = FIRST_FRAME_S
        self._has_ended = self._has_hung = False
        self._errors: deque[str] = deque(maxlen=8)
        self._error_reader = threading.Thread(target=self._read_errors, daemon=True)
        self._error_reader.start()

    def read(self, size: int) -> bytes:
        assert self._child.stdout
        if self._has_hung or not select.select([self._child.stdout], [], [], self._timeout_s)[0]:
            self._has_hung = True
            return b""
        data = os.read(self._child.stdout.fileno(), size)
        self._timeout_s, self._has_ended = NEXT_FRAME_S, not data
        return data

    def failure(self) -> str:
        """Why the frames have stopped, or an empty string after a normal end."""
        if self._has_ended:
            self._error_reader.join(NEXT_FRAME_S)
            with suppress(subprocess.TimeoutExpired):
                if self._child.wait(NEXT_FRAME_S) == 0:
                    return ""
        if self._errors:
            error = self._errors[0]
            return _ADDRESS.sub(lambda url: logins.without_secrets(url[0]).split()[0], error)
        if self._has_ended:
            return f"{_LAUNCH} has died"
        return "the pipeline hangs" if self._has_hung else "the size of its frames has changed"

    def close(self) -> None:
        assert self._child.stdout
        self._child.kill()
        self._child.stdout.close()
        with suppress(subprocess.TimeoutExpired):  # a driver can block even a killed process
            self._child.wait(NEXT_FRAME_S)

    def _read_errors(self) -> None:
        assert self._child.stderr
        with self._child.stderr as lines:
            for line in lines:
                if re.match(rb"ERROR|WARNING: erroneous", line):
                    self._errors.append(line.decode(errors="replace").strip())
