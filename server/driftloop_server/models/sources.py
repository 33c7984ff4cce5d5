"""Recognises each `--model` that an operator gives. A new backend gets one line in `_REMOTE`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from driftloop_server.core.backend import Backend
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import Settings
from driftloop_server.models.endpoint.source import Endpoint
from driftloop_server.models.weights.source import Source, checked_gguf


class RemoteSource(Protocol):
    """A remote source names a model that runs elsewhere, and so takes no memory here."""

    @property
    def alias(self) -> str:
        """Gives the name by which requests ask for it."""

    def connect(self, settings: Settings) -> Backend:
        """Makes the backend. It runs on a thread, when the model is first asked for."""


# Each returns None for a `--model` that is not its kind. What none takes is a GGUF to run here.
_REMOTE: tuple[Callable[[str], RemoteSource | None], ...] = (Endpoint.parse,)


def sources_of(models: Iterable[str], adapters: Iterable[str]) -> list[Source | RemoteSource]:
    """Parses the models, and gives each `[ALIAS=]FILE` adapter to its model, or to the first."""
    sources: dict[str, Source | RemoteSource] = {}
    for source in map(_source_of, models):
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
        adapter = checked_gguf(path, "llama.cpp's convert_lora_to_gguf.py converts an adapter")
        sources[alias] = replace(base, adapter=adapter)
    return list(sources.values())


def _source_of(spec: str) -> Source | RemoteSource:
    remote = () if Source.is_on_the_hub(spec) else (parse(spec) for parse in _REMOTE)
    return next(filter(None, remote), None) or Source.parse(spec)
