"""From what an operator typed to a GGUF file on disk."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from driftloop_server.errors import ModelLoadError
from driftloop_server.models import hub
from driftloop_server.models.endpoint import Endpoint

DEFAULT_QUANTIZATION = "Q8_0"
_SPEC = re.compile(r"(?:(?P<alias>[\w.:-]+)=)?(?P<place>.+?)(?::(?P<quantization>\w+))?", re.DOTALL)
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FIRST_PART = re.compile(r"(.+)-00001-of-(\d{5})\.gguf")


@dataclass(frozen=True)
class Source:
    """`[ALIAS=]PLACE[:QUANT]`, where PLACE is a GGUF file, a folder or a hub repository."""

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
        """For a process in another working folder."""
        path = Path(self.place).expanduser()
        place = str(path.absolute()) if path.exists() else self.place
        return replace(self, place=place, adapter=self.adapter and self.adapter.absolute())

    def gguf(self, cache: Path) -> Path:
        """Downloads, converts and quantizes as needed, each once."""
        path = Path(self.place).expanduser()
        if path.is_file() and self.quantization:
            raise ModelLoadError(
                f"{self.place} is a file, which keeps its own quantization. "
                f"Leave out :{self.quantization}, or name a safetensors folder or repository"
            )
        if path.is_file():
            return _checked(path)
        quantization = self.quantization or DEFAULT_QUANTIZATION
        if not path.is_dir():
            if not _REPOSITORY.fullmatch(self.place) or self.place.endswith(".gguf"):
                raise ModelLoadError(
                    f"there is no file or folder {self.place}. A model on the hub is named "
                    "owner/repo:QUANT"
                )
            path = hub.fetch(self.place, quantization)
        if path.is_file():
            return _checked(path)
        from driftloop_server.models.conversion_cache import converted  # needs llama.cpp

        return converted(path, quantization, cache, name=self.place)


def sources_of(models: Iterable[str], adapters: Iterable[str]) -> list[Source | Endpoint]:
    """An adapter is `[ALIAS=]FILE`. Without an alias it is the first model's."""
    sources: dict[str, Source | Endpoint] = {}
    for source in (Endpoint.parse(spec) or Source.parse(spec) for spec in models):
        if sources.setdefault(source.alias, source) is not source:
            raise ModelLoadError(f"two models are named {source.alias}. Use ALIAS=SOURCE")
    for spec in adapters:
        alias, equals, file = spec.partition("=")
        if not equals or alias not in sources:
            alias, file = next(iter(sources), ""), spec
        if not isinstance(base := sources.get(alias), Source):
            raise ModelLoadError("an adapter needs a model that runs here. Write ALIAS=FILE")
        if not (path := Path(file).expanduser()).is_file():
            raise ModelLoadError(
                f"there is no adapter file {file}. Write [ALIAS=]FILE.gguf, "
                f"where ALIAS is one of: {', '.join(sources)}"
            )
        if base.adapter:
            raise ModelLoadError(f"{alias} has two adapters. Say whose each is, with ALIAS=FILE")
        adapter = _checked(path, "llama.cpp's convert_lora_to_gguf.py converts an adapter")
        sources[alias] = replace(base, adapter=adapter)
    return list(sources.values())


def parts_of(path: Path) -> list[Path]:
    """The files of a split model, given the first. Any other is its own only part."""
    if match := _FIRST_PART.fullmatch(path.name):
        numbers = range(1, int(match[2]) + 1)
        return [path.with_name(f"{match[1]}-{n:05}-of-{match[2]}.gguf") for n in numbers]
    return [path]


def _checked(path: Path, for_safetensors: str = "For safetensors, name their folder") -> Path:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            hint = f". {for_safetensors}" * (path.suffix == ".safetensors")
            raise ModelLoadError(f"{path} is not a GGUF file{hint}")
    return path
