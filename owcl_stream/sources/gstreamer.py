"""A GStreamer pipeline.

It runs under `gst-launch-1.0` and not in OpenCV, whose wheels are built without GStreamer.
"""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress

import av

from owcl_stream.errors import OwclError
from owcl_stream.sources import video
from owcl_stream.sources.frame import Damaged, Frame, Interrupted
from owcl_stream.sources.network import without_secrets

_LAUNCH = "gst-launch-1.0"
# y4menc writes rows with their padding, so the sizes are ones that need none.
_SINK = (
    " ! videoconvert ! videoscale ! video/x-raw,format=I420,width=[8,16384,8],height=[2,16384,2]"
    " ! y4menc ! fdsink"
)


class GStreamer:
    def __init__(self, pipeline: str) -> None:
        self.name = re.sub(r"\s(user|proxy)-pw=\S+", "", without_secrets(pipeline))
        if not shutil.which(_LAUNCH):
            raise OwclError(
                f"a GStreamer source needs {_LAUNCH}; install gstreamer1.0-tools and "
                "gstreamer1.0-plugins-good"
            )
        try:
            self._words = shlex.split(re.sub(r"!\s*appsink[^!]*$", "", pipeline) + _SINK)
        except ValueError:
            raise OwclError(f"the pipeline {self.name} has an unclosed quote") from None

    def frames(self) -> Iterator[Frame | Damaged]:
        with (
            tempfile.TemporaryFile("w+", errors="replace") as errors,
            subprocess.Popen(
                [_LAUNCH, "--quiet", *self._words], stdout=subprocess.PIPE, stderr=errors, bufsize=0
            ) as child,
        ):
            with suppress(av.FFmpegError), av.open(child.stdout, "r", "yuv4mpegpipe") as container:
                yield from video.decode(container, live=True)
            assert child.stdout
            child.stdout.close()
            if child.wait() == 0:
                return
            errors.seek(0)
            cause = without_secrets(errors.readline().strip())
        if "erroneous pipeline" not in cause:
            raise Interrupted(f"{self.name} gives no frames: {cause}")
        yield Damaged(f"{self.name} cannot be read: {cause}")
