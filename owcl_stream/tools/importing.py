"""Selecting the samples of a shared file that `owcl import` teaches."""

import logging
from functools import partial
from pathlib import Path

from owcl_stream.api.local_client import LocalClient
from owcl_stream.api.teaching import BatchFactory, TeachingSession
from owcl_stream.domain.errors import Reported
from owcl_stream.domain.words import count
from owcl_stream.protocol import requests
from owcl_stream.protocol.replies import ClassContents, Contents
from owcl_stream.storage.shared_file import SharedFile, only
from owcl_stream.storage.state import State
from owcl_stream.storage.store import read_setup

_LESSONS_BY_ROLE: dict[str, BatchFactory] = {
    "ignored": requests.Ignore,
    "unknown": requests.MarkUnknown,
    "scene": requests.Adapt,
}

log = logging.getLogger(__name__)


def new_classes(shared: SharedFile, state: State, include_purged: bool) -> list[ClassContents]:
    """Leave out the samples that the state has, as their class may have been corrected here."""
    local, classes = Contents([], [], {}), []
    if read_setup(state.store):
        local = LocalClient(state).send(requests.GetContents(), Contents)
    for is_scene in (False, True):  # a sample may be both in the scene and in a class
        offered = [c for c in shared.manifest.classes if (c.role == "scene") == is_scene]
        present = [c for c in local.classes if (c.role == "scene") == is_scene]
        classes += only(offered, _ids(offered) - _with_copies(_ids(present), local))
    if not include_purged and (purged := _ids(classes) & _with_copies({*local.purged}, local)):
        samples = count(len(purged), "sample")
        log.warning("left out %s that had been purged here; --purged includes them", samples)
        return only(classes, _ids(classes) - purged)
    return classes


def embeddable(
    classes: list[ClassContents], shared: SharedFile, path: Path, session: TeachingSession
) -> list[ClassContents]:
    """Keep the samples that another bundle can embed again, from their image or their text."""
    usable = set(filter(shared.has_image, _ids(classes)))
    if session.bundle.manifest.text:
        usable.update(filter(shared.has_text, _ids(classes)))
    if missing := len(_ids(classes) - usable):
        session.skip(
            f"{count(missing, 'sample')} in {path} came with no image, from another bundle "
            f"({shared.manifest.model}); share with images, or use that bundle"
        )
        if not usable:
            raise Reported("no sample can be used")
    return only(classes, usable)


def match_mode(shared: SharedFile, session: TeachingSession) -> None:
    """A new state takes the file's mode, as a whole frame and an object's crop look different."""
    setup, is_whole = read_setup(session.state.store), shared.manifest.whole_frame
    if not setup and session.whole_frame is None:
        session.whole_frame = is_whole or None
    elif is_whole != (setup.mode != "objects" if setup else session.whole_frame):
        kinds = ("whole frames", "objects") if is_whole else ("objects", "whole frames")
        log.warning(
            "the file has %s, but the state judges %s, so small things may stay unknown; "
            "`owcl share --folders` and `owcl teach` crop the pictures again",
            *kinds,
        )


def lesson(contents: ClassContents) -> BatchFactory:
    is_named = contents.role == "named"
    return partial(requests.Teach, contents.name) if is_named else _LESSONS_BY_ROLE[contents.role]


def _with_copies(ids: set[str], local: Contents) -> set[str]:
    return ids | {copy for copy, original in local.copies.items() if original in ids}


def _ids(classes: list[ClassContents]) -> set[str]:
    return {id for contents in classes for id in contents.samples}
