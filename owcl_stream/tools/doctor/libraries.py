"""Checks that the compiled libraries load, and that no two of them conflict."""

import importlib
import sys
from collections.abc import Iterator
from importlib import metadata
from typing import NoReturn

from owcl_stream.domain.errors import reason
from owcl_stream.runtime.jetson import is_jetson
from owcl_stream.tools.doctor import boards
from owcl_stream.tools.doctor.finding import Finding, report

_MODULES = {"numpy": "NumPy", "onnxruntime": "ONNX Runtime", "cv2": "OpenCV", "av": "PyAV"}
_RUNTIMES = ("onnxruntime", "onnxruntime-gpu")
_CUDNNS = ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13")
_OPENCVS = [f"opencv{a}-python{b}" for a in ("", "-contrib") for b in ("", "-headless")]


def check() -> Iterator[Finding]:
    reinstall = "run deploy/install again" if is_jetson() else "install owcl again"
    versions = {}
    for module, name in _MODULES.items():
        try:
            versions[name] = importlib.import_module(module).__version__
        except Exception as error:  # a half-removed package imports, but has no attributes
            yield _fault(f"{name} does not load: {reason(error)}", f"uninstall it, and {reinstall}")
    if len(versions) == len(_MODULES):
        loaded = (f"{name} {version}" for name, version in versions.items())
        yield Finding("libraries", "ok", ", ".join([f"Python {sys.version.split()[0]}", *loaded]))
    if all(map(_is_installed, _RUNTIMES)):
        yield _fault(
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other",
            f"`pip uninstall {' '.join(_RUNTIMES)}`, and {reinstall}",
        )
    if all(map(_is_installed, _CUDNNS)):  # as when torch and ONNX Runtime differ in their CUDA
        what = "cuDNN for CUDA 12 and for CUDA 13 are both installed, and overwrite each other"
        hint = "use a new environment, in which torch, if any, has the same CUDA as ONNX Runtime"
        yield Finding("libraries", "warning", what, hint)
    if is_jetson() and (opencvs := " ".join(filter(_is_installed, _OPENCVS))):
        yield _fault("pip's OpenCV hides JetPack's GStreamer build", f"`pip uninstall {opencvs}`")
    if is_jetson() and not versions.get("NumPy", "1.").startswith("1."):
        yield _fault("JetPack's libraries are built for NumPy 1", "`pip install 'numpy<2'`")


def report_import_failure(error: Exception) -> NoReturn:
    """Report the libraries only, for when importing the command line has failed."""
    what = f"owcl does not load, so nothing else was checked: {reason(error)}"
    last = _fault(what, "fix the faults above, or install owcl again")
    sys.exit(report([*check(), *boards.check(), last], "--json" in sys.argv))


def _is_installed(distribution: str) -> bool:
    return any(metadata.distributions(name=distribution))


def _fault(what: str, hint: str) -> Finding:
    return Finding("libraries", "fault", what, hint)
