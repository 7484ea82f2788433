"""Checks of which execution providers can open a session, and whether a GPU is left unused."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from owcl_stream.runtime import cuda, gpu_support, selection
from owcl_stream.runtime.jetson import is_jetson
from owcl_stream.runtime.providers import Provider
from owcl_stream.runtime.selection import Device
from owcl_stream.tools.doctor import probe
from owcl_stream.tools.doctor.finding import Finding, Status

ProviderOutcomes = Mapping[Provider, probe.ProbeOutcome]

_PCI = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY = "0x10de", "0x03"  # the PCI vendor id and device class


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
    if gpu := cuda.gpu():
        yield _check_hardware(gpu, "warning" if device == "cpu" else "fault")
    for provider, outcome in outcomes.items():
        if outcome.is_good:
            use = "; the model runs there" if provider == working[0] else ""
            yield Finding("providers", "ok", f"a session opens on {provider}{use}")
        elif provider == "cpu" or not has_driver:
            yield outcome.finding("providers", "uninstall ONNX Runtime, and install owcl again")
        else:
            status: Status = "warning" if set(working) - {"cpu"} else "fault"
            what = f"there is a GPU, but no session opens on {provider}: {outcome.text}"
            yield Finding("providers", status, what, outcome.hint or "choose another --device")


def _check_hardware(gpu: cuda.Gpu, severity: Status) -> Finding:
    try:
        gpu_support.check_hardware()
    except gpu_support.ProviderUnavailable as error:
        return Finding("providers", severity, error.cause, error.hint)
    capability, driver = cuda.dotted(gpu.capability), cuda.dotted(gpu.driver_cuda)
    what = f"{gpu.name} has compute capability {capability}, and a driver for CUDA {driver}"
    return Finding("providers", "ok", what)


def _has_nvidia_card() -> bool:
    return is_jetson() or any(
        vendor.read_text().startswith(_NVIDIA)
        and vendor.with_name("class").read_text().startswith(_DISPLAY)
        for vendor in _PCI.glob("*/vendor")
    )
