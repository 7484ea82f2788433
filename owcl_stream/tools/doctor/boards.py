"""Checks of an Arm board: its JetPack, and its cores. This must load even if NumPy is broken."""

import platform
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from owcl_stream.runtime import jetson
from owcl_stream.tools.doctor.finding import Finding, report

_CPUS = Path("/sys/devices/system/cpu")
_CORES_HINT = (
    "turn all cores on: on a Jetson, choose such a mode from /etc/nvpmodel.conf with "
    "`sudo nvpmodel -m NUMBER`, and restart owcl"
)


def check() -> Iterator[Finding]:
    release = jetson.release() if jetson.is_jetson() else None
    if release and release < jetson.MIN_RELEASE:
        what = f"Jetson Linux {release[0]}.{release[1]} lacks cuDNN 9 and TensorRT 10"
        yield Finding("libraries", "fault", what, "upgrade to JetPack 6.1 or a later 6.x (36.4)")
    if cores := _offline_cores():
        what = f"the cores {cores} are offline, which can crash ONNX Runtime 1.23 and 1.24 on Arm"
        yield Finding("libraries", "warning", what, _CORES_HINT)


def exit_if_the_runtime_crashes() -> None:
    """With cores offline, importing ONNX Runtime can abort the doctor. So a child tries first."""
    if not (cores := _offline_cores()):
        return
    child = subprocess.run([sys.executable, "-c", "import onnxruntime"], capture_output=True)
    if child.returncode < 0:
        what = f"ONNX Runtime crashes while the cores {cores} are offline; nothing else was checked"
        sys.exit(report([Finding("libraries", "fault", what, _CORES_HINT)], "--json" in sys.argv))


def _offline_cores() -> str:
    """The cores that are turned off, on Arm, where they make ONNX Runtime write past an array.

    See https://github.com/microsoft/onnxruntime/issues/24092.
    """
    if platform.machine() != "aarch64":
        return ""
    switches = _CPUS.glob("cpu[0-9]*/online")
    numbers = [int(file.parent.name[3:]) for file in switches if file.read_text().strip() == "0"]
    return ", ".join(map(str, sorted(numbers)))
