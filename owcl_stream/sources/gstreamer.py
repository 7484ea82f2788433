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
from collections.abc import Iterator
from contextlib import closing, suppress

import av

from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import logins, video
from owcl_stream.sources.frame import FIRST_FRAME_S, NEXT_FRAME_S, Frame, SourceFailed, no_frames
from owcl_stream.sources.silence import SilenceLimit

_LAUNCH = "gst-launch-1.0"
# The kernel kills the child when its parent thread ends. A closed pipe would not stop a hung child.
_KILL_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"] if sys.platform == "linux" else []
# y4menc writes rows with their padding, so frames are scaled to a size that needs no padding.
_SINK = (
    " ! videoconvert ! videoscale ! video/x-raw,format=I420,width=[8,16384,8],height=[2,16384,2]"
    " ! y4menc ! fdsink"
)
# These read a camera, but are not live in GStreamer's sense, or not before they have connected.
_NETWORK_CAMERA = re.compile(
    r"rtsps?t?://|rtmps?://|\btcp(?:client|server)src\b|\bsouphttpsrc\b.*\bmultipartdemux\b",
    re.DOTALL,
)
_IS_LIVE = b"Pipeline is live"
_ERROR = re.compile(rb"ERROR|WARNING: erroneous|Error generated")  # the last is from NVIDIA's Argus
_MALFORMED = re.compile("erroneous pipeline|pipeline could not be constructed")
_ARGUS_HINT = "check the camera's cable, or run `sudo systemctl restart nvargus-daemon`"
_ADDRESS = re.compile(r"\w+://(?:(?!\s!\s|\s[\w-]+\s*=).)*", re.DOTALL)  # to the next property
_VALUE = r"""\s*=\s*(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|\S)+"""
_PASSWORD = re.compile(rf"\s(?:\w+-pw|pass(?:word|phrase)){_VALUE}")
_HEADERS = re.compile(rf"\s(?:extra-headers|cookies){_VALUE}")  # they may hold a token
_REFUSED_HEADERS = re.compile(r'(property "(?:extra-headers|cookies)" in element "[^"]*") to .*')


class GStreamer:
    def __init__(self, pipeline: str) -> None:
        pipeline = _ADDRESS.sub(lambda url: logins.encoded(url[0]), pipeline)
        public = _PASSWORD.sub("", pipeline)
        self.name = _ADDRESS.sub(lambda url: _without_path(url[0]), _HEADERS.sub("", public))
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
        self._is_network_camera = bool(_NETWORK_CAMERA.search(pipeline))
        self._has_frame_limit = bool(re.search(r"\bnum-buffers\s*=\s*\d", pipeline))
        self._has_run = False

    def frames(self) -> Iterator[Frame]:
        has_frames = False
        with closing(_PipelineProcess(self._arguments)) as launch:
            with suppress(av.FFmpegError), av.open(launch, "r", "yuv4mpegpipe") as container:
                for frame in video.decode(container, live=True):
                    self._has_run = has_frames = True
                    launch.silence.note_frame()
                    yield frame
            cause = launch.failure()
        # A camera that fails, such as nvarguscamerasrc or an RTSP server, often ends normally.
        is_endless = (launch.is_live or self._is_network_camera) and not self._has_frame_limit
        if has_frames and launch.has_succeeded and not is_endless:
            return
        is_malformed = bool(_MALFORMED.search(cause))
        if "nvargus" in cause and not is_malformed:
            raise no_frames(self.name, cause, _ARGUS_HINT)
        if not (cause or launch.is_live or self._is_network_camera):
            raise SourceFailed(f"{self.name} ended with no frame", "check its input")
        if self._has_run or not (is_malformed or "Unauthorized" in cause):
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
        # Frames get a pipe of their own, as some elements print to the standard output.
        self._video, video_input = os.pipe()
        try:
            self._child = subprocess.Popen(
                [*_KILL_WITH_PARENT, _LAUNCH, *arguments, f"fd={video_input}"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[video_input],
                env=os.environ | {"LANGUAGE": "C"},  # its messages are parsed, so not translated
            )
        except OSError:
            os.close(self._video)
            raise
        finally:
            os.close(video_input)
        self.silence = SilenceLimit(NEXT_FRAME_S, initial_s=FIRST_FRAME_S)
        self.is_live = self.has_succeeded = self._has_ended = self._has_hung = False
        self._error = ""  # the first one, as the others follow from it
        self._message_reader = threading.Thread(target=self._read_messages, daemon=True)
        self._message_reader.start()

    def read(self, size: int) -> bytes:
        if self._has_hung or not select.select([self._video], [], [], self.silence.seconds)[0]:
            self._has_hung = True
            return b""
        data = os.read(self._video, size)
        self._has_ended = not data
        return data

    def failure(self) -> str:
        """Why the frames have stopped, or an empty string after a normal end with no error."""
        if self._has_ended:
            self._message_reader.join(NEXT_FRAME_S)
            with suppress(subprocess.TimeoutExpired):
                self.has_succeeded = self._child.wait(NEXT_FRAME_S) == 0
        if error := _REFUSED_HEADERS.sub(r"\1", self._error):
            return _ADDRESS.sub(lambda url: logins.without_secrets(url[0]).split()[0], error)
        if self.has_succeeded:
            return ""
        if self._has_ended:
            return f"{_LAUNCH} has died"
        return "the pipeline hangs" if self._has_hung else "the size of its frames has changed"

    def close(self) -> None:
        self._child.kill()
        os.close(self._video)
        with suppress(subprocess.TimeoutExpired):  # a driver can block even a killed process
            self._child.wait(NEXT_FRAME_S)

    def _read_messages(self) -> None:
        assert self._child.stdout
        with self._child.stdout as lines:
            for line in lines:
                self.is_live |= _IS_LIVE in line
                if not self._error and _ERROR.match(line):
                    self._error = line.decode(errors="replace").strip()
