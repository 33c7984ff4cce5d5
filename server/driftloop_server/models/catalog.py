"""A server's models and encoder, each loaded when first asked for."""

from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from platformdirs import user_cache_path

from driftloop_server.errors import ModelLoadError, UnknownModelError
from driftloop_server.models.cache import ReplyStore
from driftloop_server.models.caller import Caller
from driftloop_server.models.endpoint import Endpoint, EndpointModel
from driftloop_server.models.on_demand import Bound, OnDemand
from driftloop_server.models.source import Source, sources_of
from driftloop_server.protocols import Model
from driftloop_server.settings import Settings

if TYPE_CHECKING:  # llama.cpp and torch take seconds to import, and `check` needs neither
    from driftloop_server.models.encoder import SentenceEncoder
    from driftloop_server.models.entailer import CrossEncoderEntailer
    from driftloop_server.models.llama_model import LlamaModel
    from driftloop_server.models.ray_model import RayModel
    from driftloop_server.models.ray_workers import Cluster

Served: TypeAlias = "LlamaModel | RayModel | EndpointModel"


class Catalog:
    def __init__(self, settings: Settings, sources: Sequence[Source] = ()) -> None:
        self._settings = settings
        self._folder = Path(settings.cache_dir or user_cache_path("driftloop"))
        self._replies = ReplyStore(self._folder / "replies.sqlite")
        # One at a time: importing transformers from two threads at once fails.
        self._loader = loader = ThreadPoolExecutor(1, "loader")
        self.encoder = OnDemand(_public_name(settings.encoder), self._load_encoder, loader)
        self.entailer = OnDemand(_public_name(settings.entailer), self._load_entailer, loader)
        every = sources or sources_of(settings.models, settings.adapters)
        self.models = {
            source.alias: OnDemand(source.alias, partial(self._load_model, source), loader)
            for source in every
        }
        self._ours = {self.models[own.alias]: own for own in every if isinstance(own, Source)}
        self._bound = Bound[Served](settings.max_loaded)
        self._cluster: Cluster | None = None

    @property
    def slots(self) -> int:
        """The replies that one model can make at once."""
        return self._settings.parallel * (len(self._cluster.workers) if self._cluster else 1)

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
        async with self._bound.holding(*filter(self._ours.get, wanted)):
            yield [await own.get() for own in wanted]

    def for_one_call(self, model: Served, *, cached: bool) -> Model:
        if isinstance(model, EndpointModel):  # nothing tells when its weights were changed
            return model
        return Caller(model, self._replies if cached else None)

    async def warm_up(self, most: int) -> None:
        """Loads the encoder and the first `most` models, and fetches the others.

        The entailer is large and seldom asked for, so it waits for its first use.
        """
        later = list(self._ours)[most:]
        async with self.holding(*(own for own in self.models.values() if own not in later)):
            await self.encoder.get()
        for own in later:
            fetch = partial(self._ours[own].gguf, self._folder)
            await OnDemand(own.name, fetch, self._loader, logged_as="fetched").get()

    def _load_model(self, source: Source | Endpoint) -> Served:
        if isinstance(source, Endpoint):
            return EndpointModel(source, self._settings.parallel)
        if not self._settings.ray:
            from driftloop_server.models.llama_model import LlamaModel

            return LlamaModel(source.gguf(self._folder), self._settings, source.adapter)
        if not find_spec("ray"):
            raise ModelLoadError("--ray needs Ray. In the checkout: pip install '.[ray]'")
        from driftloop_server.models.ray_model import RayModel
        from driftloop_server.models.ray_workers import Cluster

        sources = [own.absolute() for own in self._ours.values()]
        self._cluster = self._cluster or Cluster(self._settings, partial(Catalog, sources=sources))
        return RayModel(source.alias, source.gguf(self._folder), self._cluster)

    def _load_encoder(self) -> "SentenceEncoder":
        from driftloop_server.models.encoder import SentenceEncoder

        return SentenceEncoder(self._settings.encoder, self._settings.encoder_device)

    def _load_entailer(self) -> "CrossEncoderEntailer":
        from driftloop_server.models.entailer import CrossEncoderEntailer

        return CrossEncoderEntailer(self._settings.entailer, self._settings.encoder_device)


def _public_name(source: str) -> str:
    return Path(source).absolute().name if Path(source).is_dir() else source
