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
from driftloop_server.models.weights.source import LocalSource


@dataclass(frozen=True)
class WorkerJob:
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

    async def do(self, job: WorkerJob, on_text: OnText | None = None) -> Any:
        """Runs a job and returns its result. `on_text` may get only a reply's start, or nothing."""

    def unload(self, alias: str) -> None: ...

    async def close(self) -> None: ...


class Worker:
    def __init__(self, settings: Settings, sources: Sequence[LocalSource | ScorerSource]) -> None:
        loader = ThreadPoolExecutor(1, "loader")
        self._models = {
            source.alias: OnDemand(source.alias, partial(_load, source, settings), loader)
            for source in sources
        }

    async def do(self, job: WorkerJob, on_text: OnText | None = None) -> Any:
        model = await self._models[job.alias].get()
        if not job.identity:
            return model.provenance
        # A restarted worker may have read a changed file, or be on a node with another build.
        for found, expected in zip(model.provenance.identity, job.identity, strict=True):
            if found != expected:
                raise ModelLoadError(
                    f"a worker's {job.alias} has {found!r} where it had {expected!r}. Give every "
                    "worker the same files and the same build, and start the server again"
                )
        if not job.method:
            return None
        method = getattr(model, job.method)
        if on_text:
            return await method(**job.arguments, on_text=on_text)
        return await method(**job.arguments)

    def unload(self, alias: str) -> None:
        self._models[alias].unload()


def _load(source: LocalSource | ScorerSource, settings: Settings) -> Any:
    if isinstance(source, ScorerSource):
        return source.load(settings)
    from driftloop_server.models.llama.model import LlamaModel  # not in the server's own process

    path = source.fetch(settings)
    name = source.public_name(path, settings.cache_folder)
    settings = source.own_settings(settings)
    return LlamaModel(path, settings, source.adapter, name, other_rounding=source.other_rounding)
