"""Fetches a model from the Hugging Face hub, or finds it in the hub's cache when offline."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.logs import adopt_hub_logs
from driftloop_server.models.hub_cache import snapshots
from driftloop_server.models.weights.choice import Choice, choose, explain_no_choice

ARCHITECTURES = "llama", "qwen2", "qwen3"


class Found(NamedTuple):
    """This is a model on the hub. `get` makes files available, and returns the first one's path."""

    name: str
    choice: Choice
    get: Callable[[Sequence[str]], Path]

    def fetch(self) -> Path:
        """Returns the path of the GGUF, or the folder of the safetensors."""
        if self.choice.is_gguf:
            return self.get(self.choice.files)
        require_convertible(self.get(["config.json"]).parent, self.name)  # before the weights
        return self.get(self.choice.files).parent


def find(name: str, tag: str | None, revision: str | None = None) -> Found:
    """Chooses the repository's files for that tag, and downloads nothing."""
    from huggingface_hub import constants, model_info

    adopt_hub_logs()
    try:
        # `list_repo_files` would wait for ever on a hub that is silent.
        info = model_info(name, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except Exception as error:
        if found := _find_cached(name, tag, revision):
            return found
        raise _failure(f"{name}:{tag}" if tag else name, error) from None
    files = [file.rfilename for file in info.siblings or []]
    if choice := choose(files, tag, name):
        return Found(name, choice, partial(_download, name, revision, info.sha))
    raise explain_no_choice(files, tag, name)


def _find_cached(name: str, tag: str | None, revision: str | None) -> Found | None:
    found = [
        Found(name, choice, partial(_first_path, folder))
        for folder, files in snapshots(name, revision)
        if (choice := choose(files, tag, name))
    ]
    # A float GGUF is the last resort, as it is online.
    return min(found, key=_is_float_gguf, default=None)


def _is_float_gguf(found: Found) -> bool:
    return found.choice.is_gguf and found.choice.quantization is not None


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
