"""Keeps a server's models and encoder, and loads each when it is first asked for."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from driftloop_server.core.backend import Backend
from driftloop_server.core.errors import ModelLoadError, UnknownModelError
from driftloop_server.core.settings import Settings
from driftloop_server.models.caching_backend import CachingBackend
from driftloop_server.models.model_pool import ModelPool
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.models.reply_cache import ReplyCache
from driftloop_server.models.sources import RemoteSource, sources_of
from driftloop_server.models.weights.source import Source
from driftloop_server.models.workers.backend import WorkerBackend
from driftloop_server.models.workers.local_worker import LocalWorker
from driftloop_server.models.workers.worker import Workers

if TYPE_CHECKING:  # torch takes seconds to import, and `check` does not need it
    from driftloop_server.models.scorers.encoder import SentenceEncoder
    from driftloop_server.models.scorers.entailer import CrossEncoderEntailer


class Catalog:
    """A catalog finds and loads a server's models. Make it inside the server's event loop."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._loop = settings, asyncio.get_running_loop()
        self._replies = ReplyCache(settings.cache_folder / "replies-2.sqlite")
        # One at a time: importing transformers from two threads at once fails.
        self._importer = importer = ThreadPoolExecutor(1, "importer")
        self.encoder = OnDemand(_public_name(settings.encoder), self._load_encoder, importer)
        self.entailer = OnDemand(_public_name(settings.entailer), self._load_entailer, importer)
        loader = ThreadPoolExecutor(1, "loader")
        sources = sources_of(settings.models, settings.adapters)
        self.models = {
            source.alias: OnDemand(source.alias, partial(self._load_model, source), loader)
            for source in sources
        }
        self._gguf_sources = {
            self.models[source.alias]: source for source in sources if isinstance(source, Source)
        }
        self._pool = ModelPool[Backend](settings.max_loaded)
        self._workers: Workers | None = None
        self._retry_lock = asyncio.Lock()

    @property
    def slots(self) -> int:
        """Returns how many replies one model can generate at once."""
        return self._settings.parallel * (self._workers.count if self._workers else 1)

    def model(self, alias: str) -> OnDemand[Backend]:
        """Returns the model with that alias, or the first model if `alias` is empty."""
        if not self.models:
            raise UnknownModelError("this server was started with --no-model")
        if alias and alias not in self.models:
            known = ", ".join(self.models)
            raise UnknownModelError(f"there is no model {alias[:80]!r}. This server has: {known}")
        return self.models[alias or next(iter(self.models))]

    @asynccontextmanager
    async def holding(self, *wanted: OnDemand[Backend]) -> AsyncIterator[list[Backend]]:
        """Keeps the models loaded. An endpoint takes no memory, so the pool does not count it."""
        async with self._pool.holding(*filter(self._gguf_sources.get, wanted)):
            yield [await model.get() for model in wanted]

    async def for_one_call(self, held: OnDemand[Backend], *, cached: bool) -> Backend:
        return CachingBackend(held.name, await held.get(), self._replies if cached else None)

    async def warm_up(self, most: int) -> None:
        """Loads the encoder and the first `most` models, and fetches the others.

        The entailer is large and seldom asked for, so it waits for its first use.
        """
        later = list(self._gguf_sources)[most:]

        async def load_models() -> None:
            async with self.holding(
                *(model for model in self.models.values() if model not in later)
            ):
                pass

        await asyncio.gather(load_models(), self.encoder.get())
        for model in later:
            fetch = partial(self._gguf_sources[model].gguf, self._settings.cache_folder)
            await OnDemand(model.name, fetch, self._importer).get()

    async def close(self) -> None:
        if self._workers:
            await self._workers.close()

    def _load_model(self, source: Source | RemoteSource) -> Backend:
        if not isinstance(source, Source):
            return source.connect(self._settings)
        self._workers = self._workers or self._start_workers()
        return WorkerBackend(source.alias, self._workers, self._retry_lock, self._loop)

    def _start_workers(self) -> Workers:
        sources = list(self._gguf_sources.values())
        if not self._settings.ray:
            return LocalWorker(self._settings, sources)
        if not find_spec("ray"):
            raise ModelLoadError("--ray needs Ray. In the checkout: pip install '.[ray]'")
        from driftloop_server.models.workers.ray_workers import RayWorkers

        return RayWorkers(self._settings, sources)

    def _load_encoder(self) -> "SentenceEncoder":
        from driftloop_server.models.scorers.encoder import SentenceEncoder

        return SentenceEncoder(self._settings.encoder, self._settings.encoder_device)

    def _load_entailer(self) -> "CrossEncoderEntailer":
        from driftloop_server.models.scorers.entailer import CrossEncoderEntailer

        return CrossEncoderEntailer(self._settings.entailer, self._settings.encoder_device)


def _public_name(source: str) -> str:
    return Path(source).absolute().name if Path(source).is_dir() else source
