"""Keeps a server's models and encoder, and loads each when it is first asked for."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from driftloop_server.core.backend import Backend
from driftloop_server.core.disk_cache import DiskCache
from driftloop_server.core.errors import ModelLoadError, ServiceError, UnknownModelError
from driftloop_server.core.extras import missing_extra
from driftloop_server.core.settings import DEFAULT_KV_CACHE, FEW_SLOTS, MANY_SLOTS, Settings
from driftloop_server.models.caching_backend import CachingBackend
from driftloop_server.models.caching_encoder import CachingEncoder
from driftloop_server.models.endpoint.source import require_usable
from driftloop_server.models.model_pool import ModelPool
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.models.pooled_backend import pooled
from driftloop_server.models.scorers.source import ScorerSource
from driftloop_server.models.sources import RemoteSource, parse_sources
from driftloop_server.models.weights.source import LocalSource
from driftloop_server.models.workers.backend import WorkerBackend
from driftloop_server.models.workers.local_worker import LocalWorker
from driftloop_server.models.workers.scorer import WorkerScorer
from driftloop_server.models.workers.worker import Workers

_ANSWER_SECONDS = 15  # a worker that takes longer than this is not serving


class Catalog:
    """A catalog finds and loads a server's models. Make it inside the server's event loop."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._replies = DiskCache(settings.cache_folder / "replies-2.sqlite")
        # The scorers have a process of their own, so that a crash of torch loses no reply.
        encoder = ScorerSource("encoder")
        entailer = ScorerSource("entailer")
        self._scoring_worker = LocalWorker(settings, (encoder, entailer), "scorers")
        self._scoring_lock = asyncio.Lock()
        self._background = ThreadPoolExecutor(1, "scorers")
        self._encoder_model = OnDemand(
            _public_name(settings.encoder), partial(self._load_scorer, encoder), self._background
        )
        self.entailer = OnDemand(
            _public_name(settings.entailer), partial(self._load_scorer, entailer), self._background
        )
        self.encoder = OnDemand(
            self._encoder_model.name, self._identify_encoder, ThreadPoolExecutor(1, "encoder")
        )
        loader = ThreadPoolExecutor(1, "loader")
        sources = parse_sources(settings.models, settings.adapters)
        if settings.chat_template and not any(isinstance(each, LocalSource) for each in sources):
            raise ModelLoadError("--chat-template needs a model that runs here")
        require_usable(settings, {source.alias: source for source in sources})
        self.models = {
            source.alias: OnDemand(source.alias, partial(self._load_model, source), loader)
            for source in sources
        }
        self._gguf_sources = {
            self.models[source.alias]: source
            for source in sources
            if isinstance(source, LocalSource)
        }
        if settings.kv_cache != DEFAULT_KV_CACHE and sources and not self._gguf_sources:
            raise ModelLoadError("--kv-cache needs a model that runs here. An endpoint has its own")
        self._rounding_otherwise = {}
        for model, source in list(self._gguf_sources.items()):
            other = replace(source, alias=f"{source.alias} (other rounding)", other_rounding=True)
            load = partial(self._load_model, other)
            twin = OnDemand(other.alias, load, loader)
            self._rounding_otherwise[model] = twin
            self._gguf_sources[twin] = other
        self._are_tags_known = False
        self._pool = ModelPool[Backend](settings.max_loaded)
        self._workers: Workers | None = None
        self._retry_lock = asyncio.Lock()

    def count_slots(self, *, local: bool) -> int:
        """Returns the most replies that one local model, or one endpoint, generates at once."""
        slots = self._settings.parallel or (MANY_SLOTS if local else FEW_SLOTS)
        return slots * (self._workers.count if self._workers else 1)

    def is_local(self, model: OnDemand[Backend]) -> bool:
        return model in self._gguf_sources

    def model(self, alias: str) -> OnDemand[Backend]:
        """Returns the model with that alias, or the first model if `alias` is empty."""
        if not self.models:
            raise UnknownModelError("this server was started with --no-model")
        if alias and alias not in self.models:
            known = ", ".join(self.models)
            raise UnknownModelError(f"there is no model {alias[:80]!r}. This server has: {known}")
        return self.models[alias or next(iter(self.models))]

    def with_other_rounding(self, model: OnDemand[Backend]) -> OnDemand[Backend]:
        """Returns a local model with nothing changed but rounding. No request can name it."""
        return self._rounding_otherwise[model]

    async def fetch(self, models: Iterable[OnDemand[Backend]]) -> None:
        """Downloads, converts and checks those of the models that are local and not loaded."""
        for model in models:
            if model in self._rounding_otherwise and model.loaded is None:
                fetch = partial(self._fetch_model, self._gguf_sources[model])
                await OnDemand(model.name, fetch, self._background).get()

    def release(self, model: OnDemand[Backend]) -> None:
        """Unloads a local model, unless a call is using it."""
        self._pool.release(model)

    @asynccontextmanager
    async def holding(self, *wanted: OnDemand[Backend]) -> AsyncIterator[list[Backend]]:
        """Yields a backend for each model. One that runs elsewhere is outside the pool."""
        with self._pool.wanted(*filter(self.is_local, wanted)):
            yield [
                await (pooled(model, self._pool) if model in self._gguf_sources else model.get())
                for model in wanted
            ]

    def caching(self, alias: str, backend: Backend, *, cached: bool) -> Backend:
        """Adds the counts for Prometheus and, if asked for, the cache of replies."""
        return CachingBackend(alias, backend, self._replies if cached else None)

    async def fault(self) -> str:
        """Says why a model that was loaded can no longer be served, or returns "" if all can."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                for model in self._gguf_sources:
                    if self._pool.is_open(model) and isinstance(model.loaded, WorkerBackend):
                        async with self._pool.lease(model, counts_as_use=False) as backend:
                            await cast(WorkerBackend, backend).require_serving()
                for scorer in (self._encoder_model.loaded, self.entailer.loaded):
                    if isinstance(scorer, WorkerScorer):
                        await scorer.require_serving()
        except ServiceError as error:
            return str(error)
        except TimeoutError:
            return f"a worker has not answered for {_ANSWER_SECONDS} s"
        return ""

    async def warm_up(self, most: int) -> None:
        """Loads the encoder and the first `most` models, and fetches the others.

        The entailer is large and seldom asked for, so it waits for its first use.
        """
        later = list(filter(self.is_local, self.models.values()))[most:]
        now = [model for model in self.models.values() if model not in later]

        async def load_models() -> None:
            async with self.holding(*now):
                pass

        await asyncio.gather(load_models(), self._encoder_model.get())
        await self.encoder.get()
        await self.fetch(later)

    async def close(self) -> None:
        await self._scoring_worker.close()
        if self._workers:
            await self._workers.close()

    def _fetch_model(self, source: LocalSource) -> None:
        self._require_known_tags()
        source.fetch(self._settings)

    def _require_known_tags(self) -> None:
        """Refuses a slip in a later model's quantization before the first one is downloaded."""
        sources = [self._gguf_sources[model] for model in self._rounding_otherwise]
        if not self._are_tags_known:
            for source in sources[1:]:
                source.require_known_tag(self._settings.cache_folder)
            self._are_tags_known = True

    def _load_model(self, source: LocalSource | RemoteSource) -> Backend:
        if not isinstance(source, LocalSource):
            return source.connect(self._settings)
        self._require_known_tags()
        self._workers = self._workers or self._start_workers()
        return WorkerBackend(source.alias, self._workers, self._retry_lock, self._loop)

    def _start_workers(self) -> Workers:
        sources = list(self._gguf_sources.values())
        if not self._settings.ray:
            return LocalWorker(self._settings, sources, "models")
        if refusal := missing_extra("ray", "--ray"):
            raise ModelLoadError(refusal)
        from driftloop_server.models.workers.ray_workers import RayWorkers

        return RayWorkers(self._settings, sources)

    def _identify_encoder(self) -> CachingEncoder:
        store = DiskCache(self._settings.cache_folder / "embeddings.sqlite")
        encoder = CachingEncoder(self._settings, self._encoder_model, store)
        return asyncio.run_coroutine_threadsafe(encoder.identified(), self._loop).result()

    def _load_scorer(self, source: ScorerSource) -> WorkerScorer:
        return WorkerScorer(source.alias, self._scoring_worker, self._scoring_lock, self._loop)


def _public_name(source: str) -> str:
    return Path(source).absolute().name if Path(source).is_dir() else source
