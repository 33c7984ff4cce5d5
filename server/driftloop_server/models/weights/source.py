"""Turns the model that an operator typed into a GGUF file on disk."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs, unquote

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import DEFAULT_KV_CACHE, KV_CACHE_TYPES, Settings
from driftloop_server.models.hub_cache import list_files
from driftloop_server.models.weights import gguf_names, hub
from driftloop_server.models.weights.choice import (
    QUANTIZATIONS,
    choose,
    explain_no_choice,
)

_SPEC = re.compile(
    r"(?:(?P<alias>[\w.:+-]+)=)?"
    r"(?P<place>.+?)(?::(?P<tag>\w[\w.-]*))?(?:\+(?i:kv):(?P<kv_cache>[^/\\]*))?",
    re.DOTALL,
)
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# A model as people copy it from a page of the hub, or from a command of Ollama or llama.cpp.
_ON_THE_HUB = re.compile(
    r"((https?://)?(www\.)?(hf|huggingface)\.co/|hf://|hf:)"
    rf"(?P<repository>{_REPOSITORY.pattern})(/(tree|blob|resolve)/(?P<revision>[^/?#]+))?"
    r"(/(?P<path>[^?#]*))?(\?(?P<query>[^#]*))?"
)


@dataclass(frozen=True)
class LocalSource:
    """A source is written `[ALIAS=]PLACE[:TAG][+kv:TYPE]`.

    PLACE is a GGUF file, a folder, or a hub repository by its name or its URL. TAG is a
    quantization, or the name of one of the GGUFs there. TYPE is that of the model's KV cache.
    """

    alias: str
    place: str
    tag: str | None
    adapter: Path | None = None
    revision: str | None = None
    other_rounding: bool = False
    kv_cache: str | None = None

    @classmethod
    def parse(cls, spec: str) -> "LocalSource":
        match = _SPEC.fullmatch(spec)
        if match is None:
            raise ModelLoadError("--model is empty")
        place = match["place"]
        tag = match["tag"]
        revision = None
        if tag and os.path.exists(f"{place}:{tag}"):  # the colon is in the file's name
            place = f"{place}:{tag}"
            tag = None
        if url := _ON_THE_HUB.fullmatch(place):
            shown = parse_qs(url["query"] or "").get("show_file_info", [None])[0]
            path = unquote(url["path"] or "").strip("/")
            is_model = path.endswith(".gguf") or "." not in path
            place = url["repository"]
            tag = tag or shown or (path if is_model else None)
            revision = None if url["revision"] in (None, "main") else unquote(url["revision"])
        if not tag or tag == "latest":
            tag = None
        name = Path(place).absolute().name
        if tag and tag.endswith(".gguf"):
            name = Path(tag).name
        elif tag:
            name = f"{name.removesuffix('.gguf')}:{tag}"
            tag = tag.upper()
        name = name.removesuffix(".gguf")
        kv_cache = match["kv_cache"]
        if kv_cache is not None:
            kv_cache = _checked_kv_cache(kv_cache)
            name += f"+kv:{kv_cache}"
        return cls(match["alias"] or name, place, tag, revision=revision, kv_cache=kv_cache)

    @staticmethod
    def is_on_the_hub(spec: str) -> bool:
        match = _SPEC.fullmatch(spec)
        return bool(match and _ON_THE_HUB.fullmatch(match["place"]))

    def absolute(self) -> "LocalSource":
        """Returns a copy with absolute paths, for a process in another working folder."""
        path = Path(self.place).expanduser()
        place = str(path.absolute()) if path.exists() else self.place
        adapter = self.adapter.absolute() if self.adapter else None
        return replace(self, place=place, adapter=adapter)

    def own_settings(self, settings: Settings) -> Settings:
        return replace(settings, kv_cache=self.kv_cache or settings.kv_cache)

    def require_known_tag(self, cache: Path) -> None:
        """Raises ModelLoadError if the tag can name nothing. It downloads and converts nothing."""
        if self.tag is None or self.tag in QUANTIZATIONS:
            return
        if Path(self.place).expanduser().exists():
            self.gguf(cache)  # with such a tag, it only finds a file or refuses
        else:
            self._find_on_hub()

    def fetch(self, settings: Settings) -> Path:
        """Returns the GGUF's path, unless the model cannot have its type of KV cache."""
        path = self.gguf(settings.cache_folder, prints_progress=settings.prints_progress)
        kv_cache = self.own_settings(settings).kv_cache
        if kv_cache != DEFAULT_KV_CACHE:
            from driftloop_server.models.llama.cache_layout import require_kv_cache
            from driftloop_server.models.llama.header import Header  # both need llama.cpp

            require_kv_cache(Header(path), kv_cache, self.alias)
        return path

    def gguf(self, cache: Path, *, prints_progress: bool = False) -> Path:
        """Returns the GGUF's path. It downloads, converts and quantizes as needed, each once."""
        path, quantization = self._find_origin(cache, prints_progress)
        if path.is_file():
            checked_gguf(path)
        if quantization is None:
            return path
        from driftloop_server.models.weights.conversion_cache import converted  # needs llama.cpp

        return converted(path, quantization, cache, self.place, prints_progress=prints_progress)

    def public_name(self, gguf: Path, cache: Path) -> str:
        """Names the model for a run file, with no path of this machine."""
        path = Path(self.place).expanduser()
        if path == gguf:
            return path.name
        place = path.absolute().name if path.exists() else self.place
        if self.revision:
            place += f"@{self.revision}"
        if gguf.parent == cache / "models":
            return f"{place}:{self.tag or gguf_names.DEFAULT_QUANTIZATION}"
        return f"{place}:{gguf.name}"

    def _find_origin(self, cache: Path, prints_progress: bool) -> tuple[Path, str | None]:
        """Returns a GGUF or a folder of safetensors, and any quantization to make from it."""
        path = Path(self.place).expanduser()
        if not path.exists():
            found = self._find_on_hub()
            return found.fetch(cache, prints_progress=prints_progress), found.choice.quantization
        if not path.is_dir():
            return path, self.tag
        files = list_files(path)
        if any(path.glob("*.safetensors")) or not gguf_names.ggufs_among(files):
            return path, self.tag or gguf_names.DEFAULT_QUANTIZATION
        if choice := choose(files, self.tag, self.place):
            return path / choice.files[0], choice.quantization
        raise explain_no_choice(files, self.tag, self.place)

    def _find_on_hub(self) -> hub.HubModel:
        if not _REPOSITORY.fullmatch(self.place) or self.place.endswith(".gguf"):
            raise ModelLoadError(
                f"there is no file or folder {self.place}. A model on the hub is named "
                "owner/repo:QUANT"
            )
        return hub.find(self.place, self.tag, self.revision)


def _checked_kv_cache(written: str) -> str:
    if written.lower() not in KV_CACHE_TYPES:
        raise ModelLoadError(
            f"{written[:80]!r} is not a type of KV cache. End the model with +kv:TYPE, where "
            f"TYPE is one of: {', '.join(KV_CACHE_TYPES)}"
        )
    return written.lower()


def checked_gguf(path: Path, for_safetensors: str = "For safetensors, name their folder") -> Path:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            hint = f". {for_safetensors}" if path.suffix == ".safetensors" else ""
            raise ModelLoadError(f"{path} is not a GGUF file{hint}")
    return path
