"""Opening an ONNX Runtime session on one provider, and making sure that it is really there."""

import contextlib
import ctypes
import io
import os
from typing import Any, Literal

import onnxruntime
from platformdirs import user_cache_path

from owcl_stream.backbone.bundle import INPUT, Bundle, Precision
from owcl_stream.errors import OwclError, reason

Provider = Literal["tensorrt", "cuda", "cpu"]

GPU_BATCH = 16
_NAMES = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}


def has_gpu() -> bool:
    """Whether an NVIDIA driver answers, and has a GPU."""
    try:
        return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def best_precision(bundle: Bundle, provider: Provider) -> Precision:
    liking: list[Precision] = (
        ["int8", "fp32", "fp16"] if provider == "cpu" else ["fp16", "fp32", "int8"]
    )
    return next(precision for precision in liking if precision in bundle.manifest.models)


def open_session(bundle: Bundle, provider: Provider, threads: int) -> Any:
    """A session that runs on `provider`, or an error: ONNX Runtime alone would use the CPU."""
    if provider != "cpu" and not has_gpu():
        raise OwclError(f"{provider} was asked for, but there is no NVIDIA GPU; use --device cpu")
    precision = best_precision(bundle, provider)
    path = bundle.checked_model(precision)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # cores are shared
    onnxruntime.set_default_logger_severity(4)  # failures reach the user as one line, from here
    providers: list[Any] = [_NAMES["cpu" if provider == "cpu" else "cuda"]]
    if provider == "tensorrt":
        providers.insert(0, (_NAMES[provider], _tensorrt_options(bundle, precision)))
    try:
        if _NAMES[provider] not in onnxruntime.get_available_providers():
            raise RuntimeError("this build of ONNX Runtime lacks it")
        with contextlib.redirect_stdout(io.StringIO()):  # it prints where the results go
            if provider != "cpu":
                onnxruntime.preload_dlls()
            session = onnxruntime.InferenceSession(str(path), options, providers=providers)
        if session.get_providers()[0] != _NAMES[provider]:
            raise RuntimeError("its libraries did not load")
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise OwclError(
            f"{path} cannot run on {provider}: {reason(error)}; install what ONNX Runtime "
            f"{onnxruntime.__version__} needs for it, or choose another --device"
        ) from None
    session.disable_fallback()
    return session


def _tensorrt_options(bundle: Bundle, precision: Precision) -> dict[str, object]:
    # ONNX Runtime's own cache key ignores the weights, so the folder's name carries them.
    checksum = bundle.manifest.models[precision].sha256[:16]
    cache = user_cache_path("owcl") / "engines" / f"{checksum}-{onnxruntime.__version__}"
    cache.mkdir(parents=True, exist_ok=True)
    size = bundle.manifest.preprocessing.size
    most = GPU_BATCH if bundle.manifest.dynamic_batch else 1
    return {
        "trt_fp16_enable": precision == "fp16",
        "trt_layer_norm_fp32_fallback": True,
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(cache),
        # One engine for every batch size, or each new size would stop the stream for a build.
        "trt_profile_min_shapes": f"{INPUT}:1x{size}x{size}x3",
        "trt_profile_opt_shapes": f"{INPUT}:1x{size}x{size}x3",
        "trt_profile_max_shapes": f"{INPUT}:{most}x{size}x{size}x3",
    }
