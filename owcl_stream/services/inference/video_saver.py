"""`run --save`: each source's video is drawn and encoded by a thread of its own."""

import logging
import re
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path, PurePath

import av

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import reason
from owcl_stream.domain.events import Prediction
from owcl_stream.protocol import process
from owcl_stream.sources.frame import printable
from owcl_stream.storage.annotated.video_file import VideoFile

_MAX_WAITING = 8  # frames
_MAX_NAME_LENGTH = 40

log = logging.getLogger(__name__)


def paths_for(path: Path, sources: Sequence[str]) -> list[Path]:
    """The path itself for one source. With several, each has its source's name added."""
    if len(sources) == 1:
        return [path]
    names = (re.sub(r"\W+", "-", PurePath(source).name).strip("-") for source in sources)
    return [path.with_stem(f"{path.stem}-{name[:_MAX_NAME_LENGTH]}") for name in names]


class VideoSaver:
    """Never blocks its caller. After an error, such as a full disk, it only counts the frames."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._waiting = deque[tuple[Image, Prediction, float]]()
        self._changed = threading.Condition()
        self._offered = self._saved = 0
        self._is_closing = self._has_failed = False
        self._thread = threading.Thread(target=self._save_frames, name="video", daemon=True)
        self._thread.start()

    @property
    def is_behind(self) -> bool:
        return len(self._waiting) >= _MAX_WAITING

    @property
    def is_done(self) -> bool:
        return not self._waiting

    @property
    def unsaved(self) -> int:
        """How many frames were dropped, or could not be written."""
        with self._changed:
            return self._offered - self._saved - len(self._waiting)

    def add(self, picture: Image, prediction: Prediction, seconds: float, may_drop: bool) -> None:
        """Queue a frame. A caller that passes `may_drop=False` must pause while `is_behind`."""
        with self._changed:
            self._offered += 1
            if not (self._has_failed or (may_drop and self.is_behind)):
                self._waiting.append((picture, prediction, seconds))
                self._changed.notify()

    def close(self) -> None:
        """Write the queued frames, and finish the file."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join()

    def _save_frames(self) -> None:
        process.lower_priority()
        try:
            with ExitStack() as stack:
                video = None
                while self._wait_for_a_frame():
                    picture, prediction, seconds = self._waiting[0]
                    if not video:
                        video = VideoFile(self._path, picture)
                        stack.callback(video.close)
                        self._path = video.path
                        log.info("saving %s as %s", prediction.source, printable(video.path))
                    video.add(picture, prediction, seconds)
                    with self._changed:
                        self._waiting.popleft()
                        self._saved += 1
        except (OSError, av.FFmpegError) as error:
            log.error("%s ends here: %s", printable(self._path), reason(error))
            self._saved = min(self._saved, self._offered - 1)  # closing writes the last frames
        finally:
            with self._changed:
                self._has_failed = True
                self._waiting.clear()

    def _wait_for_a_frame(self) -> bool:
        """False once it is closing, and every frame is written."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closing)
            return bool(self._waiting)
