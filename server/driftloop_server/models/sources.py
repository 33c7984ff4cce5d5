"""Recognises each `--model` that an operator gives. A new backend gets one line in `_REMOTE`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from driftloop_server.core.backend import Backend
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import Settings
from driftloop_server.models.endpoint.source import Endpoint
from driftloop_server.models.weights.source import LocalSource, checked_gguf


class RemoteSource(Protocol):
    """A remote source names a model that runs elsewhere, and so takes no memory here."""

    @property
    def alias(self) -> str:
        """Gives the name by which requests ask for it."""

    def connect(self, settings: Settings) -> Backend:
        """Makes the backend. It runs on a thread, when the model is first asked for."""


# Each returns None for a `--model` that is not its kind. What none takes is a GGUF to run here.
_REMOTE: tuple[Callable[[str], RemoteSource | None], ...] = (Endpoint.parse,)


def parse_sources(
    models: Iterable[str], adapters: Iterable[str]
) -> list[LocalSource | RemoteSource]:
    """Parses the models, and gives each `[ALIAS=]FILE` adapter to its model, or to the first."""
    sources: dict[str, LocalSource | RemoteSource] = {}
    for source in map(_parse_source, models):
        if sources.setdefault(source.alias, source) is not source:
            raise ModelLoadError(f"two models are named {source.alias}. Use ALIAS=SOURCE")
    for spec in adapters:
        alias, equals, file = spec.partition("=")
        if not equals or alias not in sources:
            alias = next(iter(sources), "")
            file = spec
        base = sources.get(alias)
        if not isinstance(base, LocalSource):
            raise ModelLoadError("an adapter needs a model that runs here. Write ALIAS=FILE")
        path = Path(file).expanduser()
        if not path.is_file():
            raise ModelLoadError(
                f"there is no adapter file {file}. Write [ALIAS=]FILE.gguf, "
                f"where ALIAS is one of: {', '.join(sources)}"
            )
        if base.adapter:
            raise ModelLoadError(f"{alias} has two adapters. Say whose each is, with ALIAS=FILE")
        adapter = checked_gguf(path, "llama.cpp's convert_lora_to_gguf.py converts an adapter")
        sources[alias] = replace(base, adapter=adapter)
    return list(sources.values())


def _parse_source(spec: str) -> LocalSource | RemoteSource:
    if not LocalSource.is_on_the_hub(spec):  # the URL of a page on the hub is no endpoint
        for parse in _REMOTE:
            if remote := parse(spec):
                return remote
    return LocalSource.parse(spec)
