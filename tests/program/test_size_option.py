"""`run --size`."""

import pytest

from owcl_stream import OwclError
from owcl_stream.api.pipeline_sources import specs_of
from owcl_stream.tools.run.sources import apply_size


def test_the_size_reaches_only_local_cameras_and_an_explicit_one_wins():
    specs = specs_of({"a": 0, "b": {"address": 1, "size": "320x240"}, "c": "film.mp4"})

    def sizes(is_explicit):
        return [spec.size for spec in apply_size(specs, "1280x720", is_explicit)]

    assert sizes(is_explicit=False) == [(1280, 720), (320, 240), None]
    assert sizes(is_explicit=True) == [(1280, 720), (1280, 720), None]
    with pytest.raises(OwclError, match="only for a local camera"):
        apply_size(specs[2:], "1280x720", is_explicit=True)
