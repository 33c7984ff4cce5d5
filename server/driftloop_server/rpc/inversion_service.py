"""Implements InversionService."""

import asyncio

from driftloop import messages
from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.experiments.rtce.recorded import judged
from driftloop_server.experiments.rtce.trials import default_max_tokens
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import from_proto, inversion_events, inversion_requests, to_proto
from driftloop_server.rpc.caller_backend import CallerBackend, require_first
from driftloop_server.rpc.inversion_stream import InversionStream
from driftloop_server.rpc.streams import Context, writer_of
from driftloop_server.rpc.uploads import received

_QUESTIONS_A_SLOT = 2  # so that a slot has its next question while an answer is judged


class InversionService:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def RunInversion(self, request: messages.RunInversionRequest, context: Context) -> None:
        catalog, served = self._catalog, self._catalog.model(request.model)
        in_flight = catalog.slots * (_QUESTIONS_A_SLOT if catalog.is_local(served) else 1)
        stream = await asyncio.to_thread(InversionStream, request, in_flight)
        async with catalog.holding(served) as (backend,):
            model = catalog.caching(served.name, backend, cached=not request.no_cache)
            await stream.run(model, to_proto.model_info(served.name, model), writer_of(context))

    async def DriveInversion(self, first: messages.DriveInversionRequest, context: Context) -> None:
        require_first(first, "inversion")
        in_flight = _QUESTIONS_A_SLOT * self._catalog.slots
        stream = await asyncio.to_thread(InversionStream, first.inversion, in_flight)
        model = CallerBackend(first.model, context, first.inversion.model, stream.design.sampling)
        async with model.listening():
            await stream.run(model, model.info, model.write)

    async def EstimateInversion(
        self, request: messages.RunInversionRequest, _: object
    ) -> messages.CostEstimate:
        stream = await asyncio.to_thread(InversionStream, request, 1)
        if request.model or self._catalog.models:  # or else it is for DriveInversion
            served = self._catalog.model(request.model)
            async with self._catalog.holding(served) as (model,):
                await stream.prepare(model, to_proto.model_info(served.name, model))
        return await asyncio.to_thread(stream.cost)

    async def ListItems(self, request: messages.ListItemsRequest, context: Context) -> None:
        rule = inversion_requests.rule_of(request.rule)
        items = await asyncio.to_thread(inversion_requests.items_in, request.item_set, rule)
        max_tokens = default_max_tokens(items)
        for item in (
            inversion_events.event(candidate).item for candidate in items if candidate.is_asked
        ):
            await context.write(messages.ListItemsResponse(item=item, max_tokens=max_tokens))

    async def ScoreAnswers(
        self, request: messages.ScoreAnswersRequest, _: object
    ) -> messages.ScoreAnswersResponse:
        return await asyncio.to_thread(_scored, request, from_proto.file(request.file))

    async def ScoreAnswersInParts(
        self, first: messages.ScoreAnswersRequest, context: Context
    ) -> messages.ScoreAnswersResponse:
        async with received(first, context, "file") as (file,):
            return await asyncio.to_thread(_scored, first, file)


def _scored(request: messages.ScoreAnswersRequest, file: File) -> messages.ScoreAnswersResponse:
    rule = inversion_requests.rule_of(request.rule)
    answers, partial = inversion_requests.answers_in(request, file)
    if not (trials := judged(answers, rule)):
        raise BadFileError("there is no reply to judge")
    results = [
        messages.AnswerResult(passed=trial.passed(0), status=to_proto.plain(trial.statuses[0]))
        for trial in trials
    ]
    return messages.ScoreAnswersResponse(
        results=results,
        rule=to_proto.plain(rule),
        partial=partial,
        **inversion_events.scores(trials),
    )
