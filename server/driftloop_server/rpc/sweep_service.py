"""Implements SweepService."""

import asyncio

from driftloop import messages
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import from_proto
from driftloop_server.rpc.streams import Context, writer_of
from driftloop_server.rpc.sweep_stream import SweepStream
from driftloop_server.rpc.sweep_summary import sweep_summary
from driftloop_server.rpc.uploads import received_in_turn
from driftloop_server.runs.reader import read_run
from driftloop_server.stats.difference import DEFAULT_MARGIN


class SweepService:
    def __init__(self, catalog: Catalog, sandbox: SandboxPool) -> None:
        self._catalog, self._sandbox = catalog, sandbox

    async def RunSweep(self, request: messages.RunSweepRequest, context: Context) -> None:
        await SweepStream(request, self._catalog, self._sandbox).run(writer_of(context))

    async def EstimateSweep(
        self, request: messages.RunSweepRequest, _: object
    ) -> messages.CostEstimate:
        return await SweepStream(request, self._catalog, self._sandbox).estimate()

    async def CompareSeveral(
        self, first: messages.CompareSeveralRequest, context: Context
    ) -> messages.SweepSummary:
        margin = from_proto.given(first, "margin", DEFAULT_MARGIN)
        async with received_in_turn(first, context) as files:
            runs = [await asyncio.to_thread(read_run, file, with_steps=False) for file in files]
            return await asyncio.to_thread(sweep_summary, runs, first.metric, margin)
