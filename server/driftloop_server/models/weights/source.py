"""Turns the model that an operator typed into a GGUF file on disk."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs, unquote

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.hub_cache import list_files
from driftloop_server.models.weights import gguf_names, hub

_SPEC = re.compile(r"(?:(?P<alias>[\w.:-]+)=)?(?P<place>.+?)(?::(?P<tag>\w[\w.-]*))?", re.DOTALL)
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# A model as people copy it from a page of the hub, or from a command of Ollama or llama.cpp.
_ON_THE_HUB = re.compile(
    r"((https?://)?(www\.)?(hf|huggingface)\.co/|hf://|hf:)"
    rf"(?P<repository>{_REPOSITORY.pattern})(/(tree|blob|resolve)/(?P<revision>[^/?#]+))?"
    r"(/(?P<path>[^?#]*))?(\?(?P<query>[^#]*))?"
)


@dataclass(frozen=True)
class LocalSource:
    """A source is written `[ALIAS=]PLACE[:TAG]`.

    PLACE is a GGUF file, a folder, or a hub repository by its name or its URL. TAG is a
    quantization, or the name of one of the GGUFs there.
    """

    alias: str
    place: str
    tag: str | None
    adapter: Path | None = None
    revision: str | None = None
    other_rounding: bool = False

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
        return cls(match["alias"] or name.removesuffix(".gguf"), place, tag, revision=revision)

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

    def gguf(self, cache: Path) -> Path:
        """Returns the GGUF's path. It downloads, converts and quantizes as needed, each once."""
        path = self._file_or_safetensors()
        if path.is_file():
            return checked_gguf(path)
        from driftloop_server.models.weights.conversion_cache import converted  # needs llama.cpp

        return converted(path, self.tag or gguf_names.DEFAULT_QUANTIZATION, cache, name=self.place)

    def public_name(self, gguf: Path, cache: Path) -> str:
        """Names the model for a run file, with no path of this machine."""
        path = Path(self.place).expanduser()
        if path.is_file():
            return path.name
        place = path.absolute().name if path.exists() else self.place
        if self.revision:
            place += f"@{self.revision}"
        if gguf.parent == cache / "models":
            return f"{place}:{self.tag or gguf_names.DEFAULT_QUANTIZATION}"
        return f"{place}:{gguf.name}"

    def _file_or_safetensors(self) -> Path:
        path = Path(self.place).expanduser()
        if path.is_file() and self.tag:
            raise ModelLoadError(
                f"{self.place} is a file, which keeps its own quantization. "
                f"Leave out :{self.tag}, or name a safetensors folder or repository"
            )
        if path.is_dir() and not any(path.glob("*.safetensors")):
            files = list_files(path)
            if parts := gguf_names.chosen(files, self.tag, self.place):
                return path / parts[0]
            if gguf_names.ggufs_among(files):
                raise hub.missing(self.place, self.tag, files)
        if path.exists():
            return path
        if not _REPOSITORY.fullmatch(self.place) or self.place.endswith(".gguf"):
            raise ModelLoadError(
                f"there is no file or folder {self.place}. A model on the hub is named "
                "owner/repo:QUANT"
            )
        return hub.fetch(self.place, self.tag, self.revision)


def checked_gguf(path: Path, for_safetensors: str = "For safetensors, name their folder") -> Path:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            hint = f". {for_safetensors}" if path.suffix == ".safetensors" else ""
            raise ModelLoadError(f"{path} is not a GGUF file{hint}")
    return path
