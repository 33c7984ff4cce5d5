"""Defines a worker, which holds models and runs jobs on them, on Ray or beside the server."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from driftloop_server.core.backend import OnText
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import Settings
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.models.scorers.source import ScorerSource
from driftloop_server.models.weights.source import Source


@dataclass(frozen=True)
class Job:
    """A job names a method to call, on a model that must still have the given `identity`.

    Without an identity it loads the model and asks for its provenance.
    """

    alias: str
    method: str = ""
    arguments: Mapping[str, object] = field(default_factory=dict)
    identity: Sequence[object] = ()


class WorkerLostError(Exception):
    """A worker's process ended. Another takes its place, so the job can be given again."""


class Workers(Protocol):
    """The server reaches its workers through this Protocol."""

    @property
    def count(self) -> int: ...

    async def do(self, job: Job, on_text: OnText | None = None) -> Any:
        """Runs a job and returns its result. `on_text` may get only a reply's start, or nothing."""

    def unload(self, alias: str) -> None: ...

    async def close(self) -> None: ...


class Worker:
    def __init__(self, settings: Settings, sources: Sequence[Source | ScorerSource]) -> None:
        loader = ThreadPoolExecutor(1, "loader")
        self._models = {
            source.alias: OnDemand(source.alias, partial(_load, source, settings), loader)
            for source in sources
        }

    async def do(self, job: Job, on_text: OnText | None = None) -> Any:
        model = await self._models[job.alias].get()
        if not job.identity:
            return model.provenance
        # After a restart the file may be another, or the node.
        for found, expected in zip(model.provenance.identity, job.identity, strict=True):
            if found != expected:
                raise ModelLoadError(
                    f"a worker's {job.alias} has {found!r} where it had {expected!r}. Give every "
                    "worker the same files and the same build, and start the server again"
                )
        if not job.method:
            return None
        method = getattr(model, job.method)
        return await method(**job.arguments, **({"on_text": on_text} if on_text else {}))

    def unload(self, alias: str) -> None:
        self._models[alias].unload()


def _load(source: Source | ScorerSource, settings: Settings) -> Any:
    if isinstance(source, ScorerSource):
        return source.load(settings)
    from driftloop_server.models.llama.model import LlamaModel  # not in the server's own process

    path = source.gguf(cache := settings.cache_folder)
    name = source.name_of(path, cache)
    return LlamaModel(path, settings, source.adapter, name, other_rounding=source.other_rounding)
