"""CORe50, or anything in its layout."""

from collections.abc import Collection
from pathlib import Path

from owcl_calibration.datasets.picture import Picture
from owcl_stream.sources.core50 import Core50
from owcl_stream.tools.replay import plan

_PAPER_TRAIN_SESSIONS, _PAPER_TEST_SESSIONS = (1, 2, 3, 4), (10,)  # as in HoliTrans's code


def load(
    root: Path, level: plan.Level, teach: Collection[int], test: Collection[int]
) -> list[Picture]:
    """Load the sessions. The default split is the paper's if possible, or else that of replay."""
    data = Core50(root)
    sessions = {session for session, _ in data.files}
    if not (teach or test) and sessions >= {*_PAPER_TRAIN_SESSIONS, *_PAPER_TEST_SESSIONS}:
        teach, test = _PAPER_TRAIN_SESSIONS, _PAPER_TEST_SESSIONS
    teach, test = plan.split(data, teach, test)
    names = plan.class_names(data, level)
    return [
        Picture.of_file(png, names[take[1]], take[0] in test, take)
        for take, members in data.files.items()
        if take[0] in teach or take[0] in test
        for png in members
    ]
