"""Wraps the llama.cpp library: its start-up, its log, and the name of its build."""

import ctypes
from collections import deque
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import llama_cpp as llama

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.llama import ggml

_ENGINE_VERSION = 5  # raise it when the same prompt and settings would give another reply
_LOG_LEVEL_ERROR = 4
_CPU, _GPU, _INTEGRATED_GPU, _ACCELERATOR = range(4)  # ggml_backend_dev_type
_NO_DEVICES = (ctypes.c_void_p * 1)()  # a list that ends at once
_errors = deque[str](maxlen=8)


@llama.llama_log_callback  # type: ignore[untyped-decorator]
def _keep_errors(level: int, text: bytes, _: object) -> None:
    if level == _LOG_LEVEL_ERROR:
        _errors.append(text.decode(errors="replace").strip())


llama.llama_log_set(_keep_errors, ctypes.c_void_p())
llama.llama_backend_init()

FILE_TYPES: dict[str, int] = {
    name.removeprefix("LLAMA_FTYPE_MOSTLY_").removeprefix("LLAMA_FTYPE_ALL_"): value
    for name, value in vars(llama).items()
    if name.startswith(("LLAMA_FTYPE_MOSTLY_", "LLAMA_FTYPE_ALL_"))
}


def first_error() -> str:
    """Returns the cause of the latest failure, and clears the logged errors.

    What llama.cpp logs after the cause only says that it failed.
    """
    cause = _errors[0] if _errors else "llama.cpp gave no cause"
    _errors.clear()
    return cause


@cache
def build() -> str:
    commit = ggml.call("ggml_commit", ctypes.c_char_p).decode()
    features = llama.llama_print_system_info().decode().strip(" |")
    versions = f"llama-cpp-python {llama.__version__}, ggml {commit}"
    return f"{versions}, engine {_ENGINE_VERSION}, {features}"


def hardware(gpu_layers: int, gpu_device: int | None) -> str:
    """Returns ggml's names for the CPU and for the GPUs that hold layers."""
    devices = _devices(_CPU) + (_gpus(gpu_device) if gpu_layers else [])
    names = (_device_call("description", ctypes.c_char_p, device) for device in devices)
    return ", ".join(name.decode(errors="replace").strip() for name in names)


def default_gpu_layers() -> int:
    """Returns all layers if the GPU is Metal's, whose memory is the machine's, and else none."""
    names = (_device_call("name", ctypes.c_char_p, device) for device in _gpus(None))
    return -1 if any(name.startswith(b"MTL") for name in names) else 0


def gpu_shares_memory() -> bool:
    """Says whether the GPU's memory is the machine's own."""
    return bool(default_gpu_layers() or (_devices(_INTEGRATED_GPU) and not _devices(_GPU)))


def has_blas() -> bool:
    """Says whether a BLAS library, such as a Mac's Accelerate, takes the CPU's larger matrices."""
    return bool(_devices(_ACCELERATOR))


def free_gpu_bytes(gpu_device: int | None) -> int:
    """Returns the free memory of that GPU or of all together, or 0 if there is none."""
    sizes = [(ctypes.c_size_t(), ctypes.c_size_t()) for _ in _gpus(gpu_device)]
    for device, free_and_total in zip(_gpus(gpu_device), sizes, strict=True):
        _device_call("memory", None, device, *map(ctypes.pointer, free_and_total))
    return sum(free.value for free, _ in sizes)


def _gpus(gpu_device: int | None) -> list[ctypes.c_void_p]:
    gpus = _devices(_GPU) or _devices(_INTEGRATED_GPU)
    return gpus if gpu_device is None else gpus[gpu_device:][:1]


def _devices(kind: int) -> list[ctypes.c_void_p]:
    numbers = map(ctypes.c_size_t, range(_device_call("count", ctypes.c_size_t)))
    devices = (ctypes.c_void_p(_device_call("get", ctypes.c_void_p, n)) for n in numbers)
    return [device for device in devices if _device_call("type", ctypes.c_int, device) == kind]


def _device_call(name: str, result: type | None, *arguments: object) -> Any:
    return ggml.call(f"ggml_backend_dev_{name}", result, *arguments)


def load_weights(
    path: Path,
    *,
    gpu_layers: int = 0,
    gpu_device: int | None = None,
    repacked: bool = False,
    overrides: Mapping[str, int] | None = None,
    vocabulary_only: bool = False,
) -> llama.llama_model_p:
    if (gpu_layers or gpu_device is not None) and not llama.llama_supports_gpu_offload():
        raise ModelLoadError(
            f"--gpu-{'layers' if gpu_layers else 'device'} needs a GPU, and this build of "
            "llama-cpp-python finds none. docs/models.md shows how to install one that does"
        )
    if gpu_device is not None and not gpu_layers:
        raise ModelLoadError("--gpu-device goes with --gpu-layers")
    params = llama.llama_model_default_params()
    params.n_gpu_layers = gpu_layers
    if not gpu_layers:  # or a GPU's build would hold the weights in its own buffers, not repacked
        params.devices = ctypes.addressof(_NO_DEVICES)
    if gpu_device is not None:
        params.split_mode = llama.LLAMA_SPLIT_MODE_NONE
        params.main_gpu = gpu_device
    if overrides:
        entries = (llama.llama_model_kv_override * (len(overrides) + 1))()  # an empty one ends it
        for entry, (key, value) in zip(entries, overrides.items(), strict=False):
            entry.tag = llama.LLAMA_KV_OVERRIDE_TYPE_INT
            entry.key = key.encode()
            entry.value.val_i64 = value
        params.kv_overrides = entries
    params.vocab_only = vocabulary_only
    params.use_extra_bufts = repacked
    _errors.clear()
    weights: llama.llama_model_p | None = llama.llama_model_load_from_file(bytes(path), params)
    if not weights:
        raise ModelLoadError(f"llama.cpp cannot load {path.name}: {first_error()}")
    return weights


def load_adapter(weights: llama.llama_model_p, path: Path) -> llama.llama_adapter_lora_p:
    """Loads a LoRA adapter, which is freed with the weights."""
    _errors.clear()
    adapter: llama.llama_adapter_lora_p | None = llama.llama_adapter_lora_init(weights, bytes(path))
    if not adapter:
        raise ModelLoadError(f"llama.cpp cannot load the adapter {path.name}: {first_error()}")
    if llama.llama_adapter_get_alora_n_invocation_tokens(adapter):
        raise ModelLoadError(f"{path.name} is an activated LoRA. Only plain ones are applied")
    return adapter


def adapt(context: llama.llama_context_p, adapter: llama.llama_adapter_lora_p) -> None:
    adapters = (type(adapter) * 1)(adapter)
    scales = (ctypes.c_float * 1)(1)
    llama.llama_set_adapters_lora(context, adapters, 1, scales)


def metadata(weights: llama.llama_model_p, key: str) -> str:
    """Returns a short value from the model's metadata, or "" if there is none."""
    buffer = ctypes.create_string_buffer(256)
    llama.llama_model_meta_val_str(weights, key.encode(), buffer, len(buffer))
    return buffer.value.decode()


def setting(weights: llama.llama_model_p, key: str) -> str:
    """Returns a setting of the model's architecture, or "" if there is none."""
    return metadata(weights, f"{metadata(weights, 'general.architecture')}.{key}")


def rope_base(weights: llama.llama_model_p) -> float:
    return float(setting(weights, "rope.freq_base") or 10_000)  # llama.cpp's default


def rewinds(weights: llama.llama_model_p) -> bool:
    """Says whether the model can forget its last tokens. A recurrent state has them mixed in."""
    return not (llama.llama_model_is_recurrent(weights) or llama.llama_model_is_hybrid(weights))


def quantize(source: Path, target: Path, file_type: str) -> None:
    params = llama.llama_model_quantize_default_params()
    params.ftype = FILE_TYPES[file_type]
    _errors.clear()
    if llama.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(params)):
        raise ModelLoadError(f"llama.cpp cannot quantize to {file_type}: {first_error()}")


def read_file_type(weights: llama.llama_model_p) -> str:
    return name_file_type(llama.llama_model_ftype(weights))


def name_file_type(number: int) -> str:
    names = {value: name for name, value in FILE_TYPES.items()}
    return names.get(number & ~llama.LLAMA_FTYPE_GUESSED, "unknown")
