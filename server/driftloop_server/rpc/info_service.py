"""Implements InfoService."""

import asyncio

from driftloop import messages
from driftloop_server.core.activity import ACTIVITY
from driftloop_server.core.limits import LIMITS
from driftloop_server.experiments.cycle.streaming import scorer_info
from driftloop_server.experiments.session import VERSION, Lab
from driftloop_server.languages import LANGUAGES
from driftloop_server.runs.records import model_info


class InfoService:
    def __init__(self, lab: Lab) -> None:
        self._catalog, self._sandbox = lab

    async def GetInfo(
        self, request: messages.GetInfoRequest, _: object
    ) -> messages.GetInfoResponse:
        asked = [each.name for each in LANGUAGES] if request.languages else []
        return messages.GetInfoResponse(
            languages=await asyncio.gather(*map(self._sandbox.language_info, asked)),
            version=VERSION,
            models=[model_info(m.name, m.loaded) for m in self._catalog.models.values()],
            encoder=scorer_info(self._catalog.encoder),
            entailer=scorer_info(self._catalog.entailer),
            sandbox=self._sandbox.info,
            limits=LIMITS,
            processed_tokens=ACTIVITY.tokens,
        )
