"""Implements InfoService."""

import asyncio

from driftloop import messages
from driftloop_server.core.limits import LIMITS
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.languages import LANGUAGES
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import to_proto


class InfoService:
    def __init__(self, catalog: Catalog, sandbox: SandboxPool) -> None:
        self._catalog, self._sandbox = catalog, sandbox

    async def GetInfo(
        self, request: messages.GetInfoRequest, _: object
    ) -> messages.GetInfoResponse:
        asked = [each.name for each in LANGUAGES] if request.languages else []
        return messages.GetInfoResponse(
            languages=await asyncio.gather(*map(self._sandbox.language_info, asked)),
            version=to_proto.VERSION,
            models=[to_proto.model_info(m.name, m.loaded) for m in self._catalog.models.values()],
            encoder=to_proto.encoder_info(self._catalog.encoder),
            entailer=to_proto.encoder_info(self._catalog.entailer),
            sandbox=self._sandbox.info,
            limits=LIMITS,
        )
