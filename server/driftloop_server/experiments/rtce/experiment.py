"""Runs RoundTripCodeEval on one model, or judges answers that were recorded elsewhere."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from driftloop import messages
from driftloop_server.core.backend import Prompt, Templated
from driftloop_server.core.errors import BadFileError, BadRequestError
from driftloop_server.core.files import File
from driftloop_server.experiments import requests
from driftloop_server.experiments.rtce.cost import estimate_cost
from driftloop_server.experiments.rtce.items import Item, RtceTask
from driftloop_server.experiments.rtce.questions import as_json
from driftloop_server.experiments.rtce.recorded import judged
from driftloop_server.experiments.rtce.requests import read_answers, read_design, read_rule
from driftloop_server.experiments.rtce.scores import RtceTrial, break_down, headline_metrics
from driftloop_server.experiments.rtce.trials import Attempt, Generation, Trials
from driftloop_server.experiments.session import Session
from driftloop_server.experiments.usage import MANY_TRUNCATED
from driftloop_server.runs import records
from driftloop_server.runs.conversion import to_message
from driftloop_server.runs.ids import TrialId
from driftloop_server.runs.run import Kind

_QUESTIONS_A_SLOT = 2  # so that a slot has its next question while an answer is judged
_NOT_INVERTIBLE = "its released float does not decode to its text"


class RtceExperiment:
    def __init__(self, request: messages.RunInversionRequest, session: Session) -> None:
        self._request, self._session = request, session
        self._design = read_design(
            request, session.most_in_flight([request.model], _QUESTIONS_A_SLOT)
        )

    async def prepare(self) -> None:
        request, session = self._request, self._session
        [model] = await session.load(request.model, cached=not request.no_cache)
        sampling = requests.fitted(self._design.sampling, request, [model.backend])
        if self._design.samples > 1 and sampling.greedy:
            raise BadRequestError(
                "greedy samples are all the same. Set a temperature, or use 1 sample"
            )
        design = replace(self._design, sampling=sampling)
        rule = design.items[0].rule
        inversion = to_message(
            messages.InversionDesign,
            design,
            design.questions,
            rule=rule,
            item_count=len(design.items),
            prompts_sha256=design.questions.sha256(rule),
        )
        started = to_message(
            messages.Started,
            experiment=Kind.RTCE,
            model=model.info,
            sampling=sampling,
            inversion=inversion,
        )
        if isinstance(model.loaded, Templated):
            rendered = await model.loaded.render(Prompt("$question"), sampling)
            started.rendered_prompts["question"] = rendered
        await session.admit(started, map(item_message, design.items))
        self._trials = Trials(design, model.backend, session.ask, self._recorded)
        await self._trials.require_ready()

    async def estimate(self) -> messages.CostEstimate:
        return await asyncio.to_thread(estimate_cost, self._design, self._rounds_done)

    async def run(self) -> messages.Summary:
        await self._session.start()
        return await asyncio.to_thread(self._summary, await self._trials.run(self._emit))

    async def _emit(self, happened: Item | Attempt) -> None:
        if isinstance(happened, Item):
            await self._session.emit(messages.Event(item=item_message(happened)))
        else:
            await self._session.emit(messages.Event(attempt=_attempt_message(happened)))

    def _summary(self, trials: Sequence[RtceTrial]) -> messages.Summary:
        items, withheld, tally = self._design.items, self._trials.withheld, self._session.tally
        aside = dict(sorted(withheld.items()))
        aside |= {item.id: _NOT_INVERTIBLE for item in items if not item.is_asked}
        is_much_truncated = tally.usage.truncated_requests >= MANY_TRUNCATED * tally.usage.requests
        return to_message(
            messages.Summary,
            **_scores(trials),
            **records.set_aside_fields(aside),
            task_count=len(items) - len(aside),
            error_total=len(withheld),
            warnings=tally.warnings(is_much_truncated=is_much_truncated),
        )

    def _rounds_done(self, item: Item, task: RtceTask, sample: int) -> int:
        earlier = self._session.earlier
        return earlier.attempts.count(TrialId(item.id, task, sample)) if earlier else 0

    def _recorded(
        self, item: Item, task: RtceTask, sample: int, round_: int
    ) -> tuple[Generation, Generation | None] | None:
        earlier = self._session.earlier
        if not earlier or round_ >= self._rounds_done(item, task, sample):
            return None
        attempt = earlier.attempts[TrialId(item.id, task, sample)][round_]
        answer = Generation(*records.read_generation(attempt.generation))
        if not attempt.HasField("critique"):
            return answer, None
        return answer, Generation(*records.read_generation(attempt.critique))


def score_answers(
    request: messages.ScoreAnswersRequest, file: File
) -> messages.ScoreAnswersResponse:
    rule = read_rule(request.rule)
    answers, is_partial = read_answers(request, file)
    if not (trials := judged(answers, rule)):
        raise BadFileError("there is no reply to judge")
    results = [
        to_message(messages.AnswerResult, passed=trial.passed(0), status=trial.statuses[0])
        for trial in trials
    ]
    return to_message(
        messages.ScoreAnswersResponse,
        results=results,
        rule=rule,
        partial=is_partial,
        **_scores(trials),
    )


def item_message(item: Item) -> messages.Item:
    return messages.Item(
        id=item.id,
        codec=item.codec,
        family=item.family,
        input=item.text,
        encoding=as_json(item.encoding),
        invertible=item.invertible,
    )


def _attempt_message(attempt: Attempt) -> messages.Attempt:
    answer, critique = attempt.generation, attempt.critique
    return to_message(
        messages.Attempt,
        attempt,
        item_id=attempt.item.id,
        passed=attempt.verdict.passed,
        status=attempt.verdict.status,
        generation=answer and records.generation_message(answer.prompt, answer.reply),
        critique=critique and records.generation_message(critique.prompt, critique.reply),
        truncated=bool(answer and answer.reply.truncated),
    )


def _scores(trials: Sequence[RtceTrial]) -> dict[str, object]:
    breakdowns = break_down(trials)
    return {"metrics": headline_metrics(breakdowns), "breakdowns": breakdowns}
