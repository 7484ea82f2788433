"""An object's scene: the picture of the region around it, and its box there."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box, as_box
from owcl_stream.perception.crops import cut
from owcl_stream.protocol.requests import View
from owcl_stream.sources import images

_QUALITY = 85


def in_fractions(box: Box, region: Box) -> Box:
    corner, size = region[:2], np.subtract(region[2:], region[:2])
    return as_box(np.subtract(box, corner * 2) / np.tile(size, 2), digits=4)


def with_scene(views: Sequence[View], picture: Image, region: Box, box: Box) -> list[View]:
    """These views of one object, the first with its scene. Boxes are in the picture's pixels."""
    fractions = in_fractions(box, region)
    scene = images.encode(images.shrink(cut(picture, region)), quality=_QUALITY)
    return [replace(view, scene=scene, scene_box=fractions) for view in views[:1]] + [*views[1:]]
