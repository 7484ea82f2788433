"""Finding the JPEGs in a stream of bytes.

Cameras get the boundaries and headers of multipart wrong in many ways, so only the JPEGs' own
markers are used. FFmpeg's parser for that returns each frame only when the next one begins.
"""

import re
from collections.abc import Iterable, Iterator

_START = b"\xff\xd8\xff"
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")  # the others occur among the pixels
_START_OF_IMAGE, _END_OF_IMAGE = 0xD8, 0xD9
_MAX_BYTES = 32 * 2**20


def split(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each JPEG as soon as it is complete. One that is cut short is dropped."""
    data, start, position = bytearray(), None, 0
    for chunk in chunks:
        data += chunk
        while True:
            if start is None:
                if (found := data.find(_START, position)) < 0:
                    position = max(position, len(data) - len(_START))
                    break
                start, position = found, found + 2
            if not (marker := _MARKER.search(data, position)):
                position = max(position, len(data) - 1)
                break
            end = marker.end()
            if data[end - 1] == _END_OF_IMAGE:
                yield bytes(data[start:end])
                del data[:end]
                start, position = None, 0
            elif data[end - 1] == _START_OF_IMAGE:
                start, position = None, marker.start()
            elif end + 2 <= len(data):  # skip the segment, as it may hold a thumbnail
                position = end + int.from_bytes(data[end : end + 2], "big")
            else:
                position = marker.start()
                break
        if len(data) > _MAX_BYTES:
            raise ValueError("it sends no JPEG")
