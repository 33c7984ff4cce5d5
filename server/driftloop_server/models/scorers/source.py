"""Names the encoder or the entailer to a worker, without importing torch."""

from dataclasses import dataclass
from typing import Any, Literal

from driftloop_server.core.settings import Settings


@dataclass(frozen=True)
class ScorerSource:
    alias: Literal["encoder", "entailer"]

    def load(self, settings: Settings) -> Any:
        if self.alias == "encoder":
            from driftloop_server.models.scorers.encoder import SentenceEncoder

            return SentenceEncoder(settings.encoder, settings.encoder_device)
        from driftloop_server.models.scorers.entailer import CrossEncoderEntailer

        return CrossEncoderEntailer(settings.entailer, settings.encoder_device)
