"""A server's models and encoder, each loaded when first asked for."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from driftloop_server.errors import UnknownModelError
from driftloop_server.models.cache import ReplyStore
from driftloop_server.models.on_demand import Bound, OnDemand
from driftloop_server.models.source import Source, sources_of
from driftloop_server.settings import Settings

if TYPE_CHECKING:  # llama.cpp and torch take seconds to import, and `check` needs neither
    from driftloop_server.models.encoder import SentenceEncoder
    from driftloop_server.models.entailer import CrossEncoderEntailer
    from driftloop_server.models.llama_model import LlamaModel


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = Path(settings.cache_dir or user_cache_path("driftloop"))
        self.replies = ReplyStore(self._folder / "replies.sqlite")
        # One at a time: importing transformers from two threads at once fails.
        self._loader = loader = ThreadPoolExecutor(1, "loader")
        self.encoder = OnDemand(_public_name(settings.encoder), self._load_encoder, loader)
        self.entailer = OnDemand(_public_name(settings.entailer), self._load_entailer, loader)
        self._sources = sources_of(settings.models, settings.adapters)
        self.models = {
            source.alias: OnDemand(source.alias, partial(self._load_model, source), loader)
            for source in self._sources
        }
        self.holding = Bound["LlamaModel"](settings.max_loaded).holding

    def model(self, alias: str) -> OnDemand["LlamaModel"]:
        """The first model if `alias` is empty."""
        if not alias:
            return next(iter(self.models.values()))
        if alias not in self.models:
            known = ", ".join(self.models)
            raise UnknownModelError(f"there is no model {alias[:80]!r}. This server has: {known}")
        return self.models[alias]

    async def warm_up(self) -> None:
        """Loads the encoder and the models that fit, and fetches the others.

        The entailer is large and seldom asked for, so it waits for its first use.
        """
        bound = self._settings.max_loaded
        async with self.holding(*list(self.models.values())[:bound]):
            await self.encoder.get()
        for source in self._sources[bound:]:
            await OnDemand(source.alias, partial(source.gguf, self._folder), self._loader).get()

    def _load_model(self, source: Source) -> "LlamaModel":
        from driftloop_server.models.llama_model import LlamaModel

        return LlamaModel(source.gguf(self._folder), self._settings, source.adapter)

    def _load_encoder(self) -> "SentenceEncoder":
        from driftloop_server.models.encoder import SentenceEncoder

        return SentenceEncoder(self._settings.encoder, self._settings.encoder_device)

    def _load_entailer(self) -> "CrossEncoderEntailer":
        from driftloop_server.models.entailer import CrossEncoderEntailer

        return CrossEncoderEntailer(self._settings.entailer, self._settings.encoder_device)


def _public_name(source: str) -> str:
    return Path(source).absolute().name if Path(source).is_dir() else source
