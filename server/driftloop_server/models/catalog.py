"""A server's models and encoder, each loaded when first asked for."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from driftloop_server.errors import ModelLoadError, UnknownModelError
from driftloop_server.models.cache import ReplyStore
from driftloop_server.models.caller import Caller, Served
from driftloop_server.models.endpoint import Endpoint, EndpointModel
from driftloop_server.models.hosted_model import HostedModel
from driftloop_server.models.local_worker import LocalWorker
from driftloop_server.models.on_demand import Bound, OnDemand
from driftloop_server.models.source import Source, sources_of
from driftloop_server.models.worker import Workers
from driftloop_server.protocols import Model
from driftloop_server.settings import Settings

if TYPE_CHECKING:  # torch takes seconds to import, and `check` does not need it
    from driftloop_server.models.encoder import SentenceEncoder
    from driftloop_server.models.entailer import CrossEncoderEntailer


class Catalog:
    """Make it inside the server's event loop."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._loop = settings, asyncio.get_running_loop()
        self._replies = ReplyStore(settings.cache_folder / "replies-2.sqlite")
        # One at a time: importing transformers from two threads at once fails.
        self._importer = importer = ThreadPoolExecutor(1, "importer")
        self.encoder = OnDemand(_public_name(settings.encoder), self._load_encoder, importer)
        self.entailer = OnDemand(_public_name(settings.entailer), self._load_entailer, importer)
        loader = ThreadPoolExecutor(1, "loader")
        sources = sources_of(settings.models, settings.adapters)
        self.models = {
            own.alias: OnDemand(own.alias, partial(self._load_model, own), loader)
            for own in sources
        }
        self._hosted = {self.models[own.alias]: own for own in sources if isinstance(own, Source)}
        self._bound = Bound[Served](settings.max_loaded)
        self._workers: Workers | None = None
        self._suspects = asyncio.Lock()

    @property
    def slots(self) -> int:
        """The replies that one model can make at once."""
        return self._settings.parallel * (self._workers.count if self._workers else 1)

    def model(self, alias: str) -> OnDemand[Served]:
        """The first model if `alias` is empty."""
        if not self.models:
            raise UnknownModelError("this server was started with --no-model")
        if alias and alias not in self.models:
            known = ", ".join(self.models)
            raise UnknownModelError(f"there is no model {alias[:80]!r}. This server has: {known}")
        return self.models[alias or next(iter(self.models))]

    @asynccontextmanager
    async def holding(self, *wanted: OnDemand[Served]) -> AsyncIterator[list[Served]]:
        """Keeps them loaded. An endpoint takes no memory, so it is outside the bound."""
        async with self._bound.holding(*filter(self._hosted.get, wanted)):
            yield [await own.get() for own in wanted]

    async def for_one_call(self, held: OnDemand[Served], *, cached: bool) -> Model:
        return Caller(held.name, await held.get(), self._replies if cached else None)

    async def warm_up(self, most: int) -> None:
        """Loads the encoder and the first `most` models, and fetches the others.

        The entailer is large and seldom asked for, so it waits for its first use.
        """
        later = list(self._hosted)[most:]

        async def load_models() -> None:
            async with self.holding(*(own for own in self.models.values() if own not in later)):
                pass

        await asyncio.gather(load_models(), self.encoder.get())
        for own in later:
            fetch = partial(self._hosted[own].gguf, self._settings.cache_folder)
            await OnDemand(own.name, fetch, self._importer).get()

    async def close(self) -> None:
        if self._workers:
            await self._workers.close()

    def _load_model(self, source: Source | Endpoint) -> Served:
        if isinstance(source, Endpoint):
            return EndpointModel(source, self._settings.parallel)
        self._workers = self._workers or self._start_workers()
        return HostedModel(source.alias, self._workers, self._suspects, self._loop)

    def _start_workers(self) -> Workers:
        sources = list(self._hosted.values())
        if not self._settings.ray:
            return LocalWorker(self._settings, sources)
        if not find_spec("ray"):
            raise ModelLoadError("--ray needs Ray. In the checkout: pip install '.[ray]'")
        from driftloop_server.models.ray_workers import RayWorkers

        return RayWorkers(self._settings, sources)

    def _load_encoder(self) -> "SentenceEncoder":
        from driftloop_server.models.encoder import SentenceEncoder

        return SentenceEncoder(self._settings.encoder, self._settings.encoder_device)

    def _load_entailer(self) -> "CrossEncoderEntailer":
        from driftloop_server.models.entailer import CrossEncoderEntailer

        return CrossEncoderEntailer(self._settings.entailer, self._settings.encoder_device)


def _public_name(source: str) -> str:
    return Path(source).absolute().name if Path(source).is_dir() else source
