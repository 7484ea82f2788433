"""Opening an ONNX Runtime session on one provider, without a silent fallback to the CPU."""

import contextlib
import io
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import onnxruntime

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.runtime import cuda, gpu_support
from owcl_stream.runtime.bundle import INPUT, Bundle, Precision
from owcl_stream.runtime.gpu_support import ProviderUnavailable

Provider = Literal["tensorrt", "cuda", "cpu"]

GPU_BATCH = 16
_NAMES = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}


@dataclass(frozen=True)
class Session:
    runtime: Any
    provider: Provider

    @property
    def memory(self) -> str:
        return "cpu" if self.provider == "cpu" else "cuda"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def precisions(bundle: Bundle, provider: Provider) -> list[Precision]:
    """The bundle's precisions, the fastest on this provider first."""
    by_speed: list[Precision] = ["int8", "fp32", "fp16"] if provider == "cpu" else ["fp16", "fp32"]
    return [precision for precision in by_speed if precision in bundle.manifest.models]


def open_session(
    model: Path, provider: Provider, settings: dict[str, object], threads: int = 1
) -> Session:
    """A session that runs on `provider`, or an error: ONNX Runtime alone would use the CPU."""
    if provider != "cpu":
        _prepare_gpu(provider)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # cores are shared
    onnxruntime.set_default_logger_severity(4)  # failures reach the user as one line, from here
    name = _NAMES[provider]
    chosen = [(name, settings), *[_NAMES["cuda"]] * (provider == "tensorrt")]
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:  # stdout is for results
            runtime = onnxruntime.InferenceSession(str(model), options, providers=chosen)
    except Exception as error:  # ONNX Runtime's exceptions have no common base
        if "EP Error" in printed.getvalue():  # its fallback has failed too
            raise _why_not_used(provider, printed.getvalue()) from None
        raise OwclError(reason(error), code="failed") from None
    if runtime.get_providers()[0] != name:
        raise _why_not_used(provider, printed.getvalue())
    runtime.disable_fallback()
    return Session(runtime, provider)


def _prepare_gpu(provider: Provider) -> None:
    if not cuda.has_gpu():
        cause = f"{provider} was asked for, but there is no NVIDIA GPU"
        raise ProviderUnavailable(cause, "use --device cpu")
    if _NAMES[provider] not in onnxruntime.get_available_providers():
        cause = f"this ONNX Runtime cannot run on {provider}, as it was built without it"
        raise ProviderUnavailable(cause, gpu_support.runtime_hint())
    gpu_support.check_hardware()
    gpu_support.preload(provider)


def _why_not_used(provider: Provider, printed: str) -> ProviderUnavailable:
    """The cause of a fallback: the loader's message, or else the error that was printed."""
    failure = f"ONNX Runtime {onnxruntime.__version__} cannot run on {provider}"
    if cause := gpu_support.loader_error(provider):
        return ProviderUnavailable(f"{failure}: {cause}", gpu_support.install_hint(cause))
    # A CUDA error comes after several hundred characters of C++ signatures.
    error = re.search(r"(CUDA failure [^;]*)", printed) or re.search(r"EP Error ([^*].*)", printed)
    cause = error[1].partition(" when using ")[0].strip() if error else "its libraries did not load"
    hint = "upgrade NVIDIA's driver, free some GPU memory, or choose another --device"
    return ProviderUnavailable(f"{failure}: {cause}", hint)


def model_settings(
    bundle: Bundle, provider: Provider, precision: Precision, as_graph: bool, cache: Path | None
) -> dict[str, object]:
    """The provider's options. `as_graph` enables a CUDA graph, which saves kernel launches."""
    if provider != "tensorrt":
        return {"enable_cuda_graph": int(as_graph)} if provider == "cuda" else {}
    size = bundle.manifest.preprocessing.size
    max_batch = GPU_BATCH if bundle.manifest.dynamic_batch else 1
    return {
        "trt_fp16_enable": precision == "fp16",
        "trt_layer_norm_fp32_fallback": True,
        "trt_cuda_graph_enable": as_graph,
        **({"trt_engine_cache_enable": True, "trt_engine_cache_path": str(cache)} if cache else {}),
        # One engine for every batch size, or each new size would stop the stream for a build.
        "trt_profile_min_shapes": f"{INPUT}:1x{size}x{size}x3",
        "trt_profile_opt_shapes": f"{INPUT}:1x{size}x{size}x3",
        "trt_profile_max_shapes": f"{INPUT}:{max_batch}x{size}x{size}x3",
    }
