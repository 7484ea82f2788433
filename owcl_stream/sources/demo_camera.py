"""The demo's live source, which has no end. It knows what each of its frames shows."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass

from owcl_stream.domain.boxes import Box
from owcl_stream.sources import photos, tabletop
from owcl_stream.sources.frame import Frame

NAME = "demo camera"
_FPS = 10
_THINGS, _VISITOR, _VISIT_FRAMES = ("cup", "coin", "cat", "ball"), "shuttle", 12 * _FPS
_PHOTOS, _PHOTO_FRAMES = ("coffee", "cat", "rocket", "bricks", "astronaut", "coins"), 8 * _FPS


@dataclass
class DemoCamera:
    """It shows a table on which one thing comes and goes; or for whole frames, photos in turn."""

    has_objects: bool
    name: str = NAME

    def frames(self) -> Iterator[Frame]:
        due, scenes = (
            time.monotonic(),
            photos.simulated_scenes(itertools.cycle(_PHOTOS), _PHOTO_FRAMES),
        )
        for number in itertools.count():
            due = max(due + 1 / _FPS, time.monotonic())
            time.sleep(max(0, due - time.monotonic()))
            yield Frame(
                tabletop.view(_things(number), number / _FPS) if self.has_objects else next(scenes)
            )

    def boxes(self, number: int) -> dict[str, Box]:
        """The things in a frame, by name."""
        if self.has_objects:
            return tabletop.boxes(_things(number), number / _FPS)
        return {
            _PHOTOS[number // _PHOTO_FRAMES % len(_PHOTOS)]: (0, 0, tabletop.WIDTH, tabletop.HEIGHT)
        }


def _things(number: int) -> list[str]:
    return [*_THINGS, *[_VISITOR] * (number // _VISIT_FRAMES % 2)]
