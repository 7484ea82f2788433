"""The disks under the state and the cache: their kind, their room, and whether we may write."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil
from platformdirs import user_cache_path

from owcl_stream.storage.backup import nearest_existing
from owcl_stream.tools.doctor.finding import Finding, Status

_LEAST_MIB, _AMPLE_MIB = 100, 1024
_NETWORK = ("nfs", "cifs", "smb", "9p", "afs", "ceph", "lustre", "fuse.sshfs", "fuse.gluster")
_MEMORY = ("tmpfs", "ramfs")


def check(state: Path) -> Iterator[Finding]:
    kind = _file_system(state)
    if kind.startswith(_NETWORK):
        what = f"{state} is on a network file system ({kind}), where SQLite's log is not safe"
        yield Finding("disk", "fault", what, "choose a --state on a local disk")
    if kind in _MEMORY:
        what = f"{state} is in memory ({kind}), and is lost with the power"
        yield Finding("disk", "warning", what, "choose a --state on a disk")
    yield _room(state, "fault", "choose another --state")
    yield _room(user_cache_path("owcl"), "warning", "set XDG_CACHE_HOME, for bundles and engines")


def _room(folder: Path, at_worst: Status, elsewhere: str) -> Finding:
    there = nearest_existing(folder)
    if not there.is_dir() or not os.access(there, os.W_OK | os.X_OK):
        cure = f"check the owner of {there} and that it is not mounted read-only, or {elsewhere}"
        return Finding("disk", at_worst, f"{folder} cannot be written", cure)
    free = shutil.disk_usage(there).free // 2**20
    what = f"{folder} has {free:,} MiB free"
    if free >= _AMPLE_MIB:
        return Finding("disk", "ok", what)
    status = at_worst if free < _LEAST_MIB else "warning"
    return Finding("disk", status, what, f"make room, or {elsewhere}")


def _file_system(path: Path) -> str:
    mounts = {Path(one.mountpoint): one.fstype for one in psutil.disk_partitions(all=True)}
    return next((mounts[one] for one in (path, *path.parents) if one in mounts), "")
