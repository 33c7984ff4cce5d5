"""Fetches a model from the Hugging Face hub, or finds it in the hub's cache when offline."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.logs import adopt_hub_logs
from driftloop_server.models.hub_cache import snapshots
from driftloop_server.models.weights import disk
from driftloop_server.models.weights.choice import Choice, choose, explain_no_choice
from driftloop_server.models.weights.converter import require_convertible
from driftloop_server.models.weights.progress import reporting

_WEIGHTS = ".gguf", ".safetensors"


@dataclass(frozen=True)
class HubModel:
    """This holds a model's files at `commit`, or in a cached `snapshot` if the hub is silent."""

    name: str
    choice: Choice
    revision: str | None = None
    commit: str | None = None
    snapshot: Path | None = None

    def fetch(self, cache: Path, *, prints_progress: bool = False) -> Path:
        """Returns the path of the GGUF, or the folder of the safetensors.

        Whatever would stop its conversion into `cache` is refused before the weights come.
        """
        float_type = self.choice.float_type
        if not self.choice.is_gguf:
            config = require_convertible(self._fetch_file("config.json").parent, self.name)
            float_type = str(config.get("dtype") or config.get("torch_dtype") or "BF16")
        missing, received = self._require_room(cache, float_type), list[int]()
        work = f"Downloading {self.name.rpartition('/')[2]}"
        with reporting(lambda: sum(received), missing, work, as_text=prints_progress):
            first, *_ = [self._fetch_file(file, received) for file in self.choice.files]
        return first if self.choice.is_gguf else first.parent

    def _require_room(self, cache: Path, float_type: str) -> int:
        """Returns the bytes of the weights that are still to come."""
        from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

        missing = 0
        for file in self.choice.files:
            if file.endswith(_WEIGHTS) and not self._find_cached(file):
                with self._asking():
                    url = hf_hub_url(self.name, file, revision=self.revision)
                    missing += get_hf_file_metadata(url).size or 0
        made = 0
        if quantization := self.choice.quantization:
            weights = disk.estimate_weights(missing, float_type)
            made = disk.estimate_bytes(weights, quantization)
            if not self.choice.is_gguf:
                made += missing  # the float GGUF that is quantized
        disk.require_room(self.name, [(Path(constants.HF_HUB_CACHE), missing), (cache, made)])
        return missing

    def _fetch_file(self, file: str, received: list[int] | None = None) -> Path:
        from huggingface_hub import hf_hub_download

        if cached := self._find_cached(file):
            return cached
        with self._asking():
            counter = _make_counter([] if received is None else received)
            path = hf_hub_download(self.name, file, revision=self.revision, tqdm_class=counter)
            return Path(path)

    def _find_cached(self, file: str) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        if self.snapshot:
            return self.snapshot / file
        cached = try_to_load_from_cache(self.name, file, revision=self.revision)
        if isinstance(cached, str) and self.commit in Path(cached).parts:
            return Path(cached)
        return None

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise _failure(self.name, error) from None


def find(name: str, tag: str | None, revision: str | None = None) -> HubModel:
    """Chooses the repository's files for that tag, and downloads nothing."""
    from huggingface_hub import constants, model_info

    adopt_hub_logs()
    try:
        # `list_repo_files` would wait for ever on a hub that is silent.
        info = model_info(name, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except Exception as error:
        cached = [
            HubModel(name, choice, snapshot=folder)
            for folder, files in snapshots(name, revision)
            if (choice := choose(files, tag, name))
        ]
        if not constants.HF_HUB_OFFLINE:
            # The repository may have that quantization, which a home-made one would not equal.
            cached = [model for model in cached if not model.choice.float_type]
        if cached:  # a float GGUF is the last resort, as it is online
            return min(cached, key=lambda model: bool(model.choice.float_type))
        raise _failure(f"{name}:{tag}" if tag else name, error) from None
    files = [file.rfilename for file in info.siblings or []]
    if choice := choose(files, tag, name):
        return HubModel(name, choice, revision, info.sha)
    raise explain_no_choice(files, tag, name)


def _make_counter(received: list[int]) -> Any:
    """Returns a progress bar that draws nothing, and keeps its count in a new item of the list."""
    from huggingface_hub.utils.tqdm import tqdm

    place = len(received)
    received.append(0)

    class Counter(tqdm):
        def __init__(self, *given: Any, **named: Any) -> None:
            super().__init__(*given, **named | {"disable": True})  # type: ignore[no-untyped-call]
            self._bytes = named.get("initial", 0)

        def update(self, n: float | None = 1) -> None:
            self._bytes += int(n or 0)
            received[place] = max(received[place], self._bytes)  # a file may have two bars

    return Counter


def _failure(name: str, error: Exception) -> ModelLoadError:
    from huggingface_hub.errors import GatedRepoError

    if isinstance(error, GatedRepoError):
        return ModelLoadError(
            f"{name} is gated. Accept its terms on its page of the hub, and set HF_TOKEN to a "
            "token of that account"
        )
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        cause = f"it answered {status}. Check the name, and set HF_TOKEN for a gated model"
    else:
        cause = str(error).partition("\n")[0] or type(error).__name__
    return ModelLoadError(f"{name} is not on disk, and the hub does not give it: {cause}")
