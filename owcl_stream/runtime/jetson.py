"""Recognising a Jetson and its JetPack. This must load even if NumPy is broken."""

import platform
import re
from pathlib import Path

MIN_RELEASE = (36, 4)  # of Jetson Linux: JetPack 6.1, the first with cuDNN 9 and TensorRT 10
_RELEASE_FILE = Path("/etc/nv_tegra_release")


def is_jetson() -> bool:
    return "tegra" in platform.release()


def release() -> tuple[int, int] | None:
    """The version of Jetson Linux, or None if the system does not record it."""
    text = _RELEASE_FILE.read_text(errors="replace") if _RELEASE_FILE.exists() else ""
    match = re.search(r"R(\d+) .*REVISION: (\d+)", text)
    return (int(match[1]), int(match[2])) if match else None
