"""CycleService.

A request is read and checked (from_proto), its model is loaded (catalog), and a StudyRun walks
its chains. Each chain asks the model's engine for one reply at a time, scores the step in the
sandbox or the encoder, and emits it. Cancelling the call cancels every chain.
"""

import asyncio
from collections.abc import Sequence

from driftloop import messages
from driftloop_server.cycle.authors import Models
from driftloop_server.cycle.chain import Modality
from driftloop_server.models.caller import Caller
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import from_proto, to_proto
from driftloop_server.rpc.sandbox_pool import SandboxPool
from driftloop_server.rpc.study_stream import Context, StudyStream
from driftloop_server.tasks.task import Task


class CycleService:
    def __init__(self, catalog: Catalog, sandbox: SandboxPool, slots: int) -> None:
        self._catalog, self._sandbox = catalog, sandbox
        # With many begun early, the batch stays full until the longest chains are nearly done.
        self._chains_in_flight = 8 * slots

    async def RunCycle(self, request: messages.RunCycleRequest, context: Context) -> None:
        start = request.start or messages.MODALITY_TEXT
        study = messages.RunStudyRequest(starts=[start], options=request.options)
        await self._run(study, await asyncio.to_thread(from_proto.tasks, [request.task]), context)

    async def RunStudy(self, request: messages.RunStudyRequest, context: Context) -> None:
        tasks = await asyncio.to_thread(from_proto.task_set, request.task_set)
        await self._run(request, tasks, context)

    async def _run(
        self, request: messages.RunStudyRequest, tasks: Sequence[Task], context: Context
    ) -> None:
        options = request.options
        study = from_proto.study(request, tasks, self._chains_in_flight)
        prompts = from_proto.prompts(options.prompts)
        sampling = from_proto.sampling(options.sampling)
        stream = StudyStream(context, self._catalog, self._sandbox)
        coder = self._catalog.model(options.model)
        describer = self._catalog.model(options.describer or options.model)
        store = None if options.no_cache else self._catalog.replies
        on_token = stream.emit if options.stream_tokens else None
        async with self._catalog.holding(coder, describer) as (coding, describing):
            code = Caller(coding, store)
            text = code if describer is coder else Caller(describing, store)
            written_by = messages.Started(
                model=to_proto.model_info(coder),
                describer=None if describer is coder else to_proto.model_info(describer),
                sampling=to_proto.plain(sampling),
                prompts=to_proto.plain(prompts),
            )
            models = Models({Modality.CODE: code, Modality.TEXT: text}, prompts, sampling, on_token)
            await stream.run(study, models, written_by, entailment=options.entailment)
