"""Fetches a model from the Hugging Face hub, or from its cache when offline."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.logs import adopt_hub_logs

_CONVERTED_FROM = re.compile(
    r"[^/]+\.json|model[^/]*\.safetensors|tokenizer\.model|merges\.txt|chat_template\.jinja"
)
# What lies beside a model: projectors, draft models and importance matrices.
_HELPER = re.compile(r"mmproj|(^|/)(mtp-|dflash-|eagle3-|dspark-|imatrix)[^/]*$")


def fetch(name: str, quantization: str) -> Path:
    """Returns the repository's GGUF of that quantization, or else its folder of safetensors."""
    repository = _Repository(name)
    files = repository.files
    ggufs = [file for file in files if file.endswith(".gguf") and not _HELPER.search(file)]
    wanted = re.compile(rf"(?i)(^|[-./]){quantization}(-\d{{5}}-of-\d{{5}})?\.gguf$")
    if matching := [file for file in ggufs if wanted.search(file)]:
        # Some repositories hold a model both whole and in parts.
        whole = [file for file in matching if not re.search(r"-of-\d{5}", file)]
        if len(models := whole or [file for file in matching if "-00001-of-" in file]) > 1:
            raise ModelLoadError(
                f"{name} has several {quantization} files: {', '.join(models)}. "
                "Download one and name the file"
            )
        return repository.download(whole or sorted(matching))
    if "config.json" in files and any(file.endswith(".safetensors") for file in files):
        # Before the weights, which are gigabytes.
        require_llama(repository.download(["config.json"]).parent, name)
        return repository.download(filter(_CONVERTED_FROM.fullmatch, files)).parent
    offered = f"It has {', '.join(ggufs)}" if ggufs else "It has no GGUF and no safetensors"
    raise ModelLoadError(f"{name} has no {quantization} file. {offered}")


def require_llama(folder: Path, name: str) -> None:
    try:
        model_type = json.loads((folder / "config.json").read_bytes())["model_type"]
    except (OSError, ValueError, KeyError, TypeError):
        raise ModelLoadError(
            f"{name} has no config.json that names a model type. For a GGUF, name the file"
        ) from None
    if model_type != "llama":
        raise ModelLoadError(
            f"{name} is a {model_type} model, and only Llama-architecture safetensors are "
            "converted here. Name a GGUF of it instead"
        )


class _Repository:
    def __init__(self, name: str) -> None:
        from huggingface_hub import constants, model_info

        adopt_hub_logs()
        self._name, self._offline = name, False
        try:
            # `list_repo_files` would wait for ever on a hub that is silent.
            listed = model_info(name, timeout=constants.HF_HUB_ETAG_TIMEOUT).siblings or []
            self.files = [file.rfilename for file in listed]
        except Exception as error:
            self.files, self._offline = self._cached_files(), True
            if not self.files:
                raise self._failure(error) from None

    def download(self, files: Iterable[str]) -> Path:
        """Downloads the files, and returns the path of the first."""
        from huggingface_hub import hf_hub_download

        try:
            paths = [hf_hub_download(self._name, f, local_files_only=self._offline) for f in files]
        except Exception as error:
            raise self._failure(error) from None
        return Path(paths[0])

    def _cached_files(self) -> list[str]:
        from huggingface_hub import scan_cache_dir
        from huggingface_hub.errors import CacheNotFound

        try:
            cached = [repo for repo in scan_cache_dir().repos if repo.repo_id == self._name]
        except CacheNotFound:
            return []
        return [
            file.file_path.relative_to(revision.snapshot_path).as_posix()
            for revision in (repo.refs["main"] for repo in cached if "main" in repo.refs)
            for file in revision.files
        ]

    def _failure(self, error: Exception) -> ModelLoadError:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            cause = f"it answered {status}. Check the name, and set HF_TOKEN for a gated model"
        else:
            cause = str(error).partition("\n")[0] or type(error).__name__
        return ModelLoadError(f"{self._name} is not on disk, and the hub does not give it: {cause}")
