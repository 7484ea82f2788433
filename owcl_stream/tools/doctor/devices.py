"""Checks of which execution providers can open a session, and whether a GPU is left unused."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import onnxruntime

from owcl_stream.runtime import cuda, selection
from owcl_stream.runtime.providers import Provider
from owcl_stream.runtime.selection import Device
from owcl_stream.tools.doctor import probe
from owcl_stream.tools.doctor.finding import Finding, Status
from owcl_stream.tools.doctor.libraries import is_jetson

ProviderOutcomes = Mapping[Provider, probe.ProbeOutcome]

_PCI = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY = "0x10de", "0x03"  # the PCI vendor id and device class
_LIBRARIES = {"tensorrt": "TensorRT 10", "cuda": "CUDA and cuDNN 9"}


def probe_providers(device: Device) -> ProviderOutcomes:
    candidates = selection.candidates(device)
    return dict(zip(candidates, probe.run(list(map(probe.SessionProbe, candidates))), strict=True))


def check(device: Device, outcomes: ProviderOutcomes) -> Iterator[Finding]:
    working = [provider for provider, outcome in outcomes.items() if outcome.is_good]
    has_driver = cuda.has_gpu()
    if _has_nvidia_card() and not has_driver:
        yield Finding(
            "providers",
            "warning" if device == "cpu" else "fault",
            "there is an NVIDIA GPU, but its driver does not answer",
            "install the driver, join the groups video and render, and give a container the GPU; "
            "or choose --device cpu",
        )
    if has_driver and device == "cpu":
        yield Finding("providers", "warning", "the GPU is not used", "choose --device auto")
    for provider, outcome in outcomes.items():
        if outcome.is_good:
            use = "; the model runs there" if provider == working[0] else ""
            yield Finding("providers", "ok", f"a session opens on {provider}{use}")
        elif provider == "cpu" or not has_driver:
            yield outcome.finding("providers", "uninstall ONNX Runtime, and install owcl again")
        else:
            status: Status = "warning" if set(working) - {"cpu"} else "fault"
            what = f"there is a GPU, but no session opens on {provider}: {outcome.text}"
            yield Finding("providers", status, what, _install_hint(provider))


def _install_hint(provider: Provider) -> str:
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        install = "run deploy/install again" if is_jetson() else "install onnxruntime-gpu"
        return f"this ONNX Runtime supports only the CPU: uninstall it, and {install}"
    return f"install the {_LIBRARIES[provider]} that ONNX Runtime {onnxruntime.__version__} needs"


def _has_nvidia_card() -> bool:
    return is_jetson() or any(
        vendor.read_text().startswith(_NVIDIA)
        and vendor.with_name("class").read_text().startswith(_DISPLAY)
        for vendor in _PCI.glob("*/vendor")
    )
