"""CORe50, or anything in its layout."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from owcl_calibration.datasets.picture import Picture
from owcl_stream.sources.core50 import Core50
from owcl_stream.tools.replay import plan

_PAPER_TEACHES, _PAPER_TESTS = (1, 2, 4, 5), (7,)


def load(
    root: Path, level: plan.Level, teach: Collection[int], test: Collection[int]
) -> list[Picture]:
    """Unless sessions are named, they are the paper's if it has those, and else a replay's."""
    data = Core50(root)
    sessions = {session for session, _ in data.files}
    if not (teach or test) and sessions >= {*_PAPER_TEACHES, *_PAPER_TESTS}:
        teach, test = _PAPER_TEACHES, _PAPER_TESTS
    teach, test = plan.split(data, teach, test)
    names = plan.class_names(data, level)
    return [
        Picture(data.file_name(one), names[take[1]], take[0] in test, partial(data.read, one), take)
        for take, members in data.files.items()
        if take[0] in teach or take[0] in test
        for one in members
    ]
