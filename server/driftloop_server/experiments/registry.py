"""Finds the experiment that a request asks for. A new experiment gets one line here."""

import asyncio
from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from driftloop import messages
from driftloop_server.experiments import requests, runner
from driftloop_server.experiments.budget import Budget
from driftloop_server.experiments.cycle.experiment import CycleExperiment
from driftloop_server.experiments.probes.experiment import choose_probe_experiment
from driftloop_server.experiments.rtce.experiment import RtceExperiment
from driftloop_server.experiments.runner import Experiment
from driftloop_server.experiments.session import Lab, Model, Session, Write, discard
from driftloop_server.experiments.sweep.experiment import SweepExperiment
from driftloop_server.experiments.verdict.experiment import VerdictExperiment

EXPERIMENTS: dict[type[Message], Callable[[Any, Session], Experiment]] = {
    messages.RunStudyRequest: CycleExperiment,
    messages.RunInversionRequest: RtceExperiment,
    messages.RunProbeRequest: choose_probe_experiment,
    messages.RunSweepRequest: SweepExperiment,
    messages.RunVerdictRequest: VerdictExperiment,
}


async def run(request: Message, lab: Lab, write: Write, own_model: Model | None = None) -> None:
    await runner.run(*await asyncio.to_thread(_make, request, lab, write, own_model))


async def check(request: Message, lab: Lab) -> None:
    """Raises for the faults of a request that show before any model is loaded."""
    await asyncio.to_thread(_make, request, lab, discard, None)


async def estimate(request: Message, lab: Lab) -> messages.CostEstimate:
    return await runner.estimate(*await asyncio.to_thread(_make, request, lab, discard, None))


def _make(
    request: Message, lab: Lab, write: Write, own_model: Model | None
) -> tuple[Experiment, Session]:
    """The fields `resume` and `max_total_tokens` mean the same in every request that has them."""
    session = Session(
        lab,
        write,
        earlier=requests.earlier_run(request),
        budget=Budget(requests.most_tokens(request)),
        own_model=own_model,
    )
    return EXPERIMENTS[type(request)](request, session), session
