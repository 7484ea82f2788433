"""Reading one frame of a recording again."""

from pathlib import Path

import av

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import images, video
from owcl_stream.sources.frame import printable


def read_frame(path: Path, position_s: float | None) -> Image:
    """An image file, or the frame of a video at this time."""
    if position_s is None:
        return images.decode(path, printable(path))
    try:
        for may_seek in (True, False):  # in a file with no index, a seek fails or goes too far
            with video.open_file(path) as container:
                if may_seek and not _seek(container, position_s):
                    continue
                for frame in video.decode(container, live=False):
                    if frame.seconds == position_s:
                        return frame.image
                    if (frame.seconds or 0.0) > position_s:
                        break
    except (av.FFmpegError, OSError, ValueError) as error:
        raise OwclError(f"{printable(path)} cannot be read: {reason(error)}") from None
    raise OwclError(f"{printable(path)} has no frame at {position_s:g} s", code="not_found")


def _seek(container: av.container.InputContainer, position_s: float) -> bool:
    """Go to the last key frame before this time. A raw stream has no times to go by."""
    if container.start_time is None:
        return False
    try:
        container.seek(int(position_s * av.time_base))
    except av.FFmpegError:
        return False
    return True
