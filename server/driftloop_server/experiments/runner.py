"""Defines the Experiment Protocol, and runs or estimates any experiment."""

from typing import Protocol

from driftloop import messages
from driftloop_server.core.errors import BadRequestError, RunLimitError
from driftloop_server.experiments.session import Session


class Experiment(Protocol):
    """An experiment is made from a request and a Session, which checks it and loads nothing.

    It asks its models, starts its jobs and emits its events through the session, and so it can be
    limited, stopped and resumed.
    """

    async def prepare(self) -> None:
        """Loads the models, makes every check that needs no reply, and calls `session.admit`."""

    async def estimate(self) -> messages.CostEstimate:
        """Returns what `run` would use. On a server without models, it is not prepared first."""

    async def run(
        self,
    ) -> messages.Summary | messages.SweepSummary | messages.VerdictSummary | None:
        """Calls `session.start`, emits the events and returns the summary.

        An experiment that consists of other runs returns None if one of those has stopped.
        """


async def run(experiment: Experiment, session: Session) -> None:
    """Runs an experiment to its last event. At a limit of its budget that is a stopped summary."""
    async with session:
        await experiment.prepare()
        try:
            async with session.budget.guarding():
                summary = await experiment.run()
        except RunLimitError as error:
            if not session.has_emitted:  # so there is no run to resume
                raise BadRequestError(f"{error} before its start. Allow more") from None
            summary = messages.Summary(partial=True, stopped=True)
    if isinstance(summary, messages.Summary):
        session.tally.add_to(summary)
        await session.emit(messages.Event(summary=summary))
    elif isinstance(summary, messages.VerdictSummary):
        await session.emit(messages.Event(verdict_summary=summary))
    elif summary:
        await session.emit(messages.Event(sweep_summary=summary))


async def estimate(experiment: Experiment, session: Session) -> messages.CostEstimate:
    """Makes a dry run."""
    async with session:
        if session.lab.catalog.models:  # or else the estimate is for a model of the caller's own
            await experiment.prepare()
        cost = await experiment.estimate()
        await session.add_seconds(cost)
        return cost
