"""owcl: recognises the objects that it was taught, reports others as unknown, and learns live.

These names are the Python API. Everything else in the package may change between releases.
"""

import importlib
import os
from typing import TYPE_CHECKING

from owcl_stream.domain.errors import OwclError, Stale

if TYPE_CHECKING:
    from owcl_stream.api.client import Client, FrameEvent
    from owcl_stream.api.pipeline import Pipeline
    from owcl_stream.api.recognizer import Recognizer
    from owcl_stream.domain.events import Prediction

__all__ = ["Client", "FrameEvent", "OwclError", "Pipeline", "Prediction", "Recognizer", "Stale"]

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # otherwise ONNX Runtime sends usage data

_MODULES = {
    "Client": "api.client",
    "FrameEvent": "api.client",
    "Pipeline": "api.pipeline",
    "Prediction": "domain.events",
    "Recognizer": "api.recognizer",
}


def __getattr__(name: str) -> object:
    """Import a class on first use, so that a client does not load ONNX Runtime."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
