"""Runs RTCE on one model, and writes its events to one call."""

import asyncio
from dataclasses import replace

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.core.errors import TokenLimitError
from driftloop_server.experiments.gate import Gate
from driftloop_server.experiments.rtce.cost import cost_of
from driftloop_server.experiments.rtce.items import Item, Task
from driftloop_server.experiments.rtce.judge import Status
from driftloop_server.experiments.rtce.trials import Attempt, Generation, Trials
from driftloop_server.experiments.usage import Tally
from driftloop_server.rpc import from_proto, inversion_events, resuming, to_proto
from driftloop_server.rpc.inversion_requests import design_of
from driftloop_server.rpc.streams import Write
from driftloop_server.runs.ids import TrialId


class InversionStream:
    """Making one checks the request in full, before any model is loaded for it."""

    def __init__(self, request: messages.RunInversionRequest, in_flight: int) -> None:
        self._asked, self.design = request.sampling, design_of(request, in_flight)
        self._gate = Gate(from_proto.most_tokens(request))
        self._earlier = resuming.earlier_run(request)

    def cost(self) -> messages.CostEstimate:
        return messages.CostEstimate(**vars(cost_of(self.design, self._rounds_done)))

    async def prepare(
        self, model: Backend, info: messages.ModelInfo
    ) -> tuple[messages.Event, Trials]:
        """Makes every check that needs no reply, and returns the first event with what to run."""
        sampling = from_proto.fitted(self.design.sampling, self._asked, [model])
        self.design = replace(self.design, sampling=sampling)
        trials = Trials(self.design, model, self._gate, self._recorded)
        first = inversion_events.started(self.design, info)
        items = (inversion_events.event(item).item for item in self.design.items)
        digests = await asyncio.to_thread(resuming.digests_of, items)
        await asyncio.to_thread(resuming.mark, first.started, digests, self._earlier)
        await trials.require_ready()
        return first, trials

    async def run(self, model: Backend, info: messages.ModelInfo, write: Write) -> None:
        first, trials = await self.prepare(model, info)
        design, tally = self.design, Tally(self.design.sampling)
        await write(first)

        async def emit(happened: Item | Attempt) -> None:
            if isinstance(happened, Attempt):
                is_truncated = happened.verdict.status is Status.TRUNCATED
                for made in filter(None, (happened.critique, happened.generation)):
                    is_answer = made is happened.generation
                    tally.add(info.alias, made.reply, is_truncated=is_truncated and is_answer)
            if not self._is_recorded(happened):
                await write(inversion_events.event(happened))

        try:
            async with self._gate.guarding():
                finished = await trials.run(emit)
        except TokenLimitError:
            await write(to_proto.stopped(tally))
        else:
            tally.add_unused(trials.unused_tokens)
            arguments = design, finished, trials.withheld, tally
            await write(await asyncio.to_thread(inversion_events.summary, *arguments))

    def _is_recorded(self, happened: Item | Attempt) -> bool:
        if isinstance(happened, Item):
            return bool(self._earlier and happened.id in self._earlier.items)
        return happened.round < self._rounds_done(happened.item, happened.task, happened.sample)

    def _rounds_done(self, item: Item, task: Task, sample: int) -> int:
        return self._earlier.attempts.count(TrialId(item.id, task, sample)) if self._earlier else 0

    def _recorded(
        self, item: Item, task: Task, sample: int, round_: int
    ) -> tuple[Generation, Generation | None] | None:
        if not self._earlier or round_ >= self._rounds_done(item, task, sample):
            return None
        attempt = self._earlier.attempts[TrialId(item.id, task, sample)][round_]
        critique = _generation(attempt.critique, False) if attempt.HasField("critique") else None
        return _generation(attempt.generation, attempt.truncated), critique


def _generation(made: messages.Generation, truncated: bool) -> Generation:
    return Generation(from_proto.prompt(made.prompt), from_proto.reply(made, truncated=truncated))
