"""InversionService."""

import asyncio

from driftloop import messages
from driftloop_server.errors import BadFileError
from driftloop_server.inversion.items import Item
from driftloop_server.inversion.recorded import judged
from driftloop_server.inversion.trials import Attempt, Trials
from driftloop_server.models.caller import Caller
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import inversion_events, inversion_requests, to_proto
from driftloop_server.rpc.study_stream import Context


class InversionService:
    def __init__(self, catalog: Catalog, slots: int) -> None:
        self._catalog, self._questions_in_flight = catalog, 2 * slots

    async def RunInversion(self, request: messages.RunInversionRequest, context: Context) -> None:
        one_at_a_time = asyncio.Lock()

        async def emit(happened: Item | Attempt) -> None:
            async with one_at_a_time:
                await context.write(inversion_events.event(happened))

        design = await asyncio.to_thread(
            inversion_requests.design_of, request, self._questions_in_flight
        )
        model = self._catalog.model(request.model)
        async with self._catalog.holding(model) as (loaded,):
            caller = Caller(loaded, None if request.no_cache else self._catalog.replies)
            trials = await asyncio.to_thread(Trials, design, caller)
            await context.write(inversion_events.started(design, to_proto.model_info(model)))
            finished = await trials.run(emit)
        await context.write(await asyncio.to_thread(inversion_events.summary, design, finished))

    async def ScoreAnswers(
        self, request: messages.ScoreAnswersRequest, _: object
    ) -> messages.ScoreAnswersResponse:
        return await asyncio.to_thread(_scored, request)


def _scored(request: messages.ScoreAnswersRequest) -> messages.ScoreAnswersResponse:
    rule = inversion_requests.rule_of(request.rule)
    if not (trials := judged(inversion_requests.answers_in(request), rule)):
        raise BadFileError("there is no reply to judge")
    results = [
        messages.AnswerResult(passed=trial.passed(0), status=to_proto.plain(trial.statuses[0]))
        for trial in trials
    ]
    return messages.ScoreAnswersResponse(
        results=results, rule=to_proto.plain(rule), **inversion_events.scores(trials)
    )
