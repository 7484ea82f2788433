"""`classify --save`: a copy of each image and video, with its boxes, names and ids."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import av

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.domain.events import Prediction
from owcl_stream.sources import images
from owcl_stream.sources.files import Files
from owcl_stream.sources.frame import Damaged, Frame, printable
from owcl_stream.storage.annotated import drawing, new_files
from owcl_stream.storage.annotated.video_file import VideoFile
from owcl_stream.storage.state import create_private_folder


class AnnotatedCopies:
    """Read each source through `watched`, and `save` each of its predictions, in order."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.expanduser()
        if self._folder.exists() and not self._folder.is_dir():
            raise OwclError(f"{printable(folder)} is a file", "give --save a folder")
        self._frames = deque[Frame]()  # read, and not yet predicted
        self._video: VideoFile | None = None
        self._video_of: str | None = None

    def watched(self, source: Files) -> Files:
        return _WatchedFiles(source, self._frames)

    def save(self, prediction: Prediction) -> None:
        frame = self._frames.popleft()
        if prediction.frame == 0 or prediction.file != self._video_of:
            self.close()
        if frame.still:
            jpeg = images.encode(drawing.annotated(frame.image, prediction))
            new_files.create(self._path(prediction, ".jpg")).write_bytes(jpeg)
            return
        if not self._video:
            self._video = VideoFile(self._path(prediction, ".mp4"), frame.image)
            self._video_of = prediction.file
        try:
            self._video.add(frame.image, prediction, frame.seconds or 0.0)
        except av.FFmpegError as error:
            cause = f"{printable(self._video.path)} cannot be written: {reason(error)}"
            raise OwclError(cause, code="failed") from None

    def close(self) -> None:
        """Finish the video that is being written."""
        video, self._video = self._video, None
        if video:
            video.close()

    def _path(self, prediction: Prediction, suffix: str) -> Path:
        """A file keeps its place below the folder that it was found in."""
        file, source = Path(prediction.file or ""), Path(prediction.source)
        is_below = source in file.parents
        path = self._folder / (file.relative_to(source) if is_below else file.name)
        create_private_folder(path.parent)
        return path.with_suffix(suffix)


class _WatchedFiles(Files):
    def __init__(self, source: Files, frames: deque[Frame]) -> None:
        self.name, self.paths = source.name, source.paths
        self._source, self._frames = source, frames

    def frames(self) -> Iterator[Frame | Damaged]:
        for frame in self._source.frames():
            if isinstance(frame, Frame):
                frame = replace(frame, pixels=frame.image)  # so that it is converted only once
                self._frames.append(frame)
            yield frame
