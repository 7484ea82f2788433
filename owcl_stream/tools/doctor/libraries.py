"""The compiled libraries: whether they load, and whether one has displaced another."""

import importlib
import platform
import sys
from collections.abc import Iterator
from importlib import metadata
from typing import NoReturn

from owcl_stream.domain.errors import reason
from owcl_stream.tools.doctor.finding import Finding, report

_MODULES = {"numpy": "NumPy", "onnxruntime": "ONNX Runtime", "cv2": "OpenCV", "av": "PyAV"}
_RUNTIMES = ("onnxruntime", "onnxruntime-gpu")
_OPENCVS = [f"opencv{more}-python{less}" for more in ("", "-contrib") for less in ("", "-headless")]


def is_jetson() -> bool:
    return "tegra" in platform.release()


def check() -> Iterator[Finding]:
    again = "run deploy/install again" if is_jetson() else "install owcl again"
    versions = {}
    for module, name in _MODULES.items():
        try:
            versions[name] = importlib.import_module(module).__version__
        except Exception as error:  # what is left of an uninstalled one loads, but is hollow
            yield _fault(f"{name} does not load: {reason(error)}", f"uninstall it, and {again}")
    if len(versions) == len(_MODULES):
        loaded = (f"{name} {version}" for name, version in versions.items())
        yield Finding("libraries", "ok", ", ".join([f"Python {sys.version.split()[0]}", *loaded]))
    if all(map(_is_installed, _RUNTIMES)):
        yield _fault(
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other",
            f"`pip uninstall {' '.join(_RUNTIMES)}`, and {again}",
        )
    if is_jetson() and (shadows := " ".join(filter(_is_installed, _OPENCVS))):
        yield _fault(
            "pip's OpenCV hides JetPack's, which has GStreamer", f"`pip uninstall {shadows}`"
        )
    if is_jetson() and not versions.get("NumPy", "1.").startswith("1."):
        yield _fault("JetPack's libraries are built for NumPy 1", "`pip install 'numpy<2'`")


def report_alone(error: Exception) -> NoReturn:
    """All that `owcl doctor` can do when the command itself does not load."""
    last = _fault(
        f"owcl does not load, so nothing else was checked: {reason(error)}",
        "mend the faults above, or install owcl again",
    )
    sys.exit(report([*check(), last], "--json" in sys.argv))


def _is_installed(distribution: str) -> bool:
    return any(True for _ in metadata.distributions(name=distribution))


def _fault(what: str, cure: str) -> Finding:
    return Finding("libraries", "fault", what, cure)
