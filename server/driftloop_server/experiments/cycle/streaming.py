"""Runs a study in a session, whether its steps come from models or from a recording."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any

from driftloop import messages
from driftloop_server.core.errors import NotTheSameRunError
from driftloop_server.experiments.cycle import events
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.scoring import Scorers
from driftloop_server.experiments.cycle.step_sources import RecordedSteps, StepSource
from driftloop_server.experiments.cycle.study import CheckedTask, Event, StudyRun
from driftloop_server.experiments.session import Session
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.runs import records
from driftloop_server.runs.conversion import to_message
from driftloop_server.runs.predictions import question_id
from driftloop_server.runs.run import Kind


async def admit_study(
    session: Session,
    study: Study,
    step_source: StepSource,
    written_by: messages.Started,
    *,
    entailment: bool,
) -> StudyRun:
    """Makes every check that needs no reply.

    `written_by` gives `started` what the study does not know, such as the models and the prompts.
    """
    catalog, sandbox = session.lab
    sandbox_info = await sandbox.info_for(study.language, study.via)
    encoder = await catalog.encoder.get()
    scorers = Scorers(encoder, sandbox, await catalog.entailer.get() if entailment else None)
    run = await asyncio.to_thread(StudyRun, study, step_source, scorers)
    started = to_message(
        messages.Started,
        study,
        experiment=Kind.CYCLE,
        task_count=len(study.tasks),
        chains_per_task=len(study.chain_ids("")),
        language=records.language_field(study.language),
        encoder=scorer_info(catalog.encoder),
        entailer=scorer_info(catalog.entailer) if entailment else None,
        sandbox=sandbox_info,
    )
    started.MergeFrom(written_by)
    # A recording keeps the digest of its whole study, even if it has only some of the tasks.
    is_recorded = isinstance(step_source, RecordedSteps)
    await session.admit(started, None if is_recorded else map(records.task_message, study.tasks))
    await run.require_ready()
    return run


async def run_study(
    session: Session,
    run: StudyRun,
    pilot_answers: Iterable[messages.Prediction],
    until: int | None = None,
) -> messages.Summary:
    await session.start()
    for answer in sorted(pilot_answers, key=question_id):
        await session.emit(messages.Event(pilot_answer=answer))
    return events.summary_message(await run.run(partial(emit, session), session.tally, until))


async def emit(session: Session, happened: Event) -> None:
    earlier = session.earlier
    if earlier and isinstance(happened, CheckedTask) and (reason := happened.set_aside_reason):
        id_ = happened.task.id
        if id_ in earlier.tasks and not earlier.tasks[id_].set_aside_reason:
            raise NotTheSameRunError(f"task {id_} ran in {earlier.name}, but now {reason}")
    await session.emit(events.event_message(happened))


def scorer_info(scorer: OnDemand[Any]) -> messages.EncoderInfo:
    known = [scorer.loaded.provenance] if scorer.loaded else []
    return to_message(messages.EncoderInfo, *known, name=scorer.name)
