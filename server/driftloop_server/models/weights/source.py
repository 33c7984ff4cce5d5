"""Turns the model that an operator typed into a GGUF file on disk."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.weights import hub

DEFAULT_QUANTIZATION = "Q8_0"
_SPEC = re.compile(r"(?:(?P<alias>[\w.:-]+)=)?(?P<place>.+?)(?::(?P<quantization>\w+))?", re.DOTALL)
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class Source:
    """A source is written `[ALIAS=]PLACE[:QUANT]`.

    PLACE is a GGUF file, a folder or a hub repository.
    """

    alias: str
    place: str
    quantization: str | None
    adapter: Path | None = None

    @classmethod
    def parse(cls, spec: str) -> "Source":
        match = _SPEC.fullmatch(spec)
        if match is None:
            raise ModelLoadError("--model is empty")
        place, quantization = match["place"], match["quantization"]
        name = Path(place).absolute().name.removesuffix(".gguf")
        alias = match["alias"] or (f"{name}:{quantization}" if quantization else name)
        return cls(alias, place, quantization and quantization.upper())

    def absolute(self) -> "Source":
        """Returns a copy with absolute paths, for a process in another working folder."""
        path = Path(self.place).expanduser()
        place = str(path.absolute()) if path.exists() else self.place
        return replace(self, place=place, adapter=self.adapter and self.adapter.absolute())

    def gguf(self, cache: Path) -> Path:
        """Returns the GGUF's path. It downloads, converts and quantizes as needed, each once."""
        path = Path(self.place).expanduser()
        if path.is_file() and self.quantization:
            raise ModelLoadError(
                f"{self.place} is a file, which keeps its own quantization. "
                f"Leave out :{self.quantization}, or name a safetensors folder or repository"
            )
        if path.is_file():
            return checked_gguf(path)
        quantization = self.quantization or DEFAULT_QUANTIZATION
        if not path.is_dir():
            if not _REPOSITORY.fullmatch(self.place) or self.place.endswith(".gguf"):
                raise ModelLoadError(
                    f"there is no file or folder {self.place}. A model on the hub is named "
                    "owner/repo:QUANT"
                )
            path = hub.fetch(self.place, quantization)
        if path.is_file():
            return checked_gguf(path)
        from driftloop_server.models.weights.conversion_cache import converted  # needs llama.cpp

        return converted(path, quantization, cache, name=self.place)


def checked_gguf(path: Path, for_safetensors: str = "For safetensors, name their folder") -> Path:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            hint = f". {for_safetensors}" * (path.suffix == ".safetensors")
            raise ModelLoadError(f"{path} is not a GGUF file{hint}")
    return path
