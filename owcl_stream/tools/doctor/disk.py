"""Checks of the disks of the state and the cache: file system, free space and write access."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil
from platformdirs import user_cache_path

from owcl_stream.storage.backup import nearest_existing
from owcl_stream.tools.doctor.finding import Finding, Status

_MIN_MIB, _RECOMMENDED_MIB = 100, 1024
_NETWORK = ("nfs", "cifs", "smb", "9p", "afs", "ceph", "lustre", "fuse.sshfs", "fuse.gluster")
_MEMORY = ("tmpfs", "ramfs")


def check(state: Path) -> Iterator[Finding]:
    kind = _file_system(state)
    if kind.startswith(_NETWORK):
        what = f"{state} is on a network file system ({kind}), where SQLite's log is not safe"
        yield Finding("disk", "fault", what, "choose a --state on a local disk")
    if kind in _MEMORY:
        what = f"{state} is in memory ({kind}), and is lost at power-off"
        yield Finding("disk", "warning", what, "choose a --state on a disk")
    yield _check_space(state, "fault", "choose another --state")
    yield _check_space(user_cache_path("owcl"), "warning", "set XDG_CACHE_HOME to another disk")


def _check_space(folder: Path, severity: Status, alternative: str) -> Finding:
    existing = nearest_existing(folder)
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        hint = f"check the owner and the mount options of {existing}, or {alternative}"
        return Finding("disk", severity, f"{folder} cannot be written", hint)
    free = shutil.disk_usage(existing).free // 2**20
    what = f"{folder} has {free:,} MiB free"
    if free >= _RECOMMENDED_MIB:
        return Finding("disk", "ok", what)
    status = severity if free < _MIN_MIB else "warning"
    return Finding("disk", status, what, f"free some space, or {alternative}")


def _file_system(path: Path) -> str:
    mounts = {Path(disk.mountpoint): disk.fstype for disk in psutil.disk_partitions(all=True)}
    return next((mounts[folder] for folder in (path, *path.parents) if folder in mounts), "")
