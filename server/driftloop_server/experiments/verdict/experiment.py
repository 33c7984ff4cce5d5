"""Runs the three instruments on one model, a look at a time, until each rule has decided."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from driftloop import messages
from driftloop_server.core.errors import BadRequestError, CannotProbeError
from driftloop_server.experiments import requests, runner
from driftloop_server.experiments.budget import Budget
from driftloop_server.experiments.cost import add_up
from driftloop_server.experiments.cycle.verdict import is_worth_another_look
from driftloop_server.experiments.parts import Part, StudyPart, read_earlier_runs
from driftloop_server.experiments.probes.transplant.experiment import TransplantExperiment
from driftloop_server.experiments.session import Session
from driftloop_server.experiments.verdict import plan
from driftloop_server.experiments.verdict.summary import Findings
from driftloop_server.runs.run import PREDICTIONS
from driftloop_server.tasks.generator.composing import DIFFICULTIES


class _TransplantPart(Part):
    """It has one look, and asks for no reply."""

    async def prepare(self, request: messages.RunProbeRequest) -> None:
        self.transplant = await self.prepare_experiment(partial(TransplantExperiment, request))

    async def run_look(self) -> None:
        await runner.run(self.transplant, self.session)

    async def _write(self, event: messages.Event) -> None:
        await super()._write(event)
        if event.HasField("transplanted"):
            await self._budget.require_more()


class VerdictExperiment:
    def __init__(self, request: messages.RunVerdictRequest, session: Session) -> None:
        self._request, self._session = request, session
        model = session.lab.catalog.model(request.model)
        if len(request.earlier_runs) > len(PREDICTIONS):
            raise BadRequestError("`earlier_runs` has more files than a verdict has runs")
        records = read_earlier_runs(request.earlier_runs, PREDICTIONS)
        self._budget = Budget(requests.most_tokens(request), requests.most_seconds(request))
        self._behaviour = StudyPart(0, model, records[0], session, self._budget)
        self._representation = _TransplantPart(1, model, records[1], session, self._budget)
        self._cycle = StudyPart(2, model, records[2], session, self._budget)
        self._findings = Findings()

    async def prepare(self) -> None:
        """Checks all three runs, so that nothing is paid for before one turns out to be unfit."""
        await self._behaviour.prepare(*plan.plan_behaviour(self._request))
        try:
            await self._representation.prepare(plan.plan_representation(self._request))
        except CannotProbeError as error:
            self._findings.why_no_transplant = str(error)
        await self._prepare_cycle()

    async def estimate(self) -> messages.CostEstimate:
        costs = [await part.study.estimate() for part in (self._behaviour, self._cycle)]
        if not self._findings.why_no_transplant:
            costs.append(await self._representation.transplant.estimate())
        cost = add_up(messages.CostEstimate, costs)
        await self._cycle.session.add_seconds(cost)
        return cost

    async def run(self) -> messages.VerdictSummary:
        async with aclosing(self._take_looks()) as looks:
            async for part, task_count in looks:
                if part.record.summary.stopped:
                    return self._summarize(stopped=True)
                self._findings.add(PREDICTIONS[part.number], part.record, task_count)
                place = messages.EventId(run=part.number, look=task_count)
                so_far = messages.Event(verdict_summary=self._summarize(), id=place)
                await self._session.write(so_far)
        return self._summarize(finished=True)

    async def _take_looks(self) -> AsyncGenerator[tuple[Part, int], None]:
        """Yields the part and its number of tasks after each look. The cheaper answers come first.

        A study first catches up with its last finished look, which asks for no reply.
        """
        behaviour, cycle = self._behaviour, self._cycle
        is_provisional = self._difficulty is None
        await behaviour.run_look(until := behaviour.task_count or behaviour.first_look)
        yield behaviour, until
        if not self._findings.why_no_transplant:
            await self._representation.run_look()
            yield self._representation, 0
        while until := _find_next_look(behaviour, behaviour.record.summary.verdict):
            await behaviour.run_look(until)
            yield behaviour, until
        if is_provisional:
            await self._prepare_cycle()
        until = cycle.task_count or cycle.first_look
        while until:
            await cycle.run_look(until)
            yield cycle, until
            until = _find_next_look(cycle, cycle.record.summary.losses_verdict)

    @property
    def _difficulty(self) -> int | None:
        """Returns that of behaviour's tasks, or None while it is left to a pilot."""
        return self._behaviour.session.started.task_set.generate.difficulty or None

    async def _prepare_cycle(self) -> None:
        """Before the pilot, it checks the run on the easiest tasks."""
        earlier = self._cycle.record.started.task_set.generate.difficulty
        difficulty = self._difficulty or earlier or DIFFICULTIES[0]
        await self._cycle.prepare(*plan.plan_cycle(self._request, difficulty))

    def _summarize(
        self, *, stopped: bool = False, finished: bool = False
    ) -> messages.VerdictSummary:
        summary = self._findings.summarize()
        summary.model.CopyFrom(self._behaviour.study.coder.info)
        summary.model.ClearField("chat_template")
        summary.difficulty = self._difficulty or 0
        summary.stopped, summary.finished = stopped, finished
        summary.out_of_time = stopped and self._budget.is_out_of_time
        return summary


def _find_next_look(part: StudyPart, verdict: messages.Verdict) -> int:
    """Returns how many tasks the study is to have next, or 0 if it is over."""
    if not is_worth_another_look(verdict.obstacle):
        return 0
    return next((look for look in part.study.study.looks if look > part.task_count), 0)
