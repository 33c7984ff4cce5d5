"""Fetches a model from the Hugging Face hub, or finds it in the hub's cache when offline."""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.logs import adopt_hub_logs
from driftloop_server.models.hub_cache import snapshots
from driftloop_server.models.weights import gguf_names

ARCHITECTURES = "llama", "qwen2", "qwen3"
_CONVERTED_FROM = re.compile(
    r"[^/]+\.json|model[^/]*\.safetensors|tokenizer\.model|merges\.txt|chat_template\.jinja"
)
_SHARD = re.compile(r"model.*-of-(\d+)\.safetensors")


def fetch(name: str, tag: str | None, revision: str | None = None) -> Path:
    """Returns the repository's GGUF that the tag names, or else its folder of safetensors."""
    from huggingface_hub import constants, model_info

    adopt_hub_logs()
    try:
        # `list_repo_files` would wait for ever on a hub that is silent.
        info = model_info(name, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except Exception as error:
        for folder, files in snapshots(name, revision):
            if path := _obtain_model(files, tag, name, partial(_first_path, folder)):
                return path
        raise _failure(f"{name}:{tag}" if tag else name, error) from None
    files = [file.rfilename for file in info.siblings or []]
    if path := _obtain_model(files, tag, name, partial(_download, name, revision, info.sha)):
        return path
    raise missing(name, tag, files)


def missing(name: str, tag: str | None, files: Sequence[str]) -> ModelLoadError:
    ggufs = gguf_names.ggufs_among(files)
    offered = f"It has {', '.join(ggufs)}" if ggufs else "It has no GGUF and no safetensors"
    return ModelLoadError(f"{name} has no {tag or gguf_names.DEFAULT_QUANTIZATION} file. {offered}")


def require_convertible(folder: Path, name: str) -> None:
    try:
        model_type = json.loads((folder / "config.json").read_bytes())["model_type"]
    except (OSError, ValueError, KeyError, TypeError):
        raise ModelLoadError(
            f"{name} has no config.json that names a model type. For a GGUF, name the file"
        ) from None
    if model_type not in ARCHITECTURES:
        raise ModelLoadError(
            f"{name} is a {model_type} model, and only Llama, Qwen2 and Qwen3 safetensors are "
            "converted here. Name a GGUF of it instead"
        )


def has_all_safetensors(files: Sequence[str]) -> bool:
    totals = [int(shard[1]) for shard in map(_SHARD.fullmatch, files) if shard]
    is_whole = len(totals) >= totals[0] if totals else "model.safetensors" in files
    return is_whole and "config.json" in files


def _obtain_model(
    files: Sequence[str], tag: str | None, name: str, get: Callable[[Sequence[str]], Path]
) -> Path | None:
    """`get` makes files available, and returns the path of the first."""
    can_convert = has_all_safetensors(files)
    wanted = tag or (gguf_names.DEFAULT_QUANTIZATION if can_convert else None)
    if parts := gguf_names.chosen(files, wanted, name):
        return get(parts)
    if not (can_convert and str(wanted).isidentifier()):  # `UD-Q4_K_XL` is not made here
        return None
    require_convertible(get(["config.json"]).parent, name)  # before gigabytes of weights
    return get(list(filter(_CONVERTED_FROM.fullmatch, files))).parent


def _first_path(folder: Path, files: Sequence[str]) -> Path:
    return folder / files[0]


def _download(name: str, revision: str | None, commit: str | None, files: Sequence[str]) -> Path:
    """Asks the hub only for the files that are not cached at `commit`, which `revision` names."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def fetch_file(file: str) -> Path:
        cached = try_to_load_from_cache(name, file, revision=revision)
        if isinstance(cached, str) and commit in Path(cached).parts:
            return Path(cached)
        return Path(hf_hub_download(name, file, revision=revision))

    try:
        paths = list(map(fetch_file, files))
    except Exception as error:
        raise _failure(name, error) from None
    return paths[0]


def _failure(name: str, error: Exception) -> ModelLoadError:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        cause = f"it answered {status}. Check the name, and set HF_TOKEN for a gated model"
    else:
        cause = str(error).partition("\n")[0] or type(error).__name__
    return ModelLoadError(f"{name} is not on disk, and the hub does not give it: {cause}")
