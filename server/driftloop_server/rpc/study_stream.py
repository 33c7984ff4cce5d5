"""Runs a study with this server's scorers, and writes its events to one call."""

import asyncio
from collections.abc import Iterable
from typing import assert_never

from driftloop import messages
from driftloop_server.core.backend import Sampling
from driftloop_server.core.errors import NotTheSameRunError, TokenLimitError
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.experiments.cycle.chain import ChainError
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.predictions import Prediction
from driftloop_server.experiments.cycle.scoring import Chain, ScoredStep, Scorers
from driftloop_server.experiments.cycle.step_sources import RecordedSteps, StepSource, Token
from driftloop_server.experiments.cycle.study import CheckedTask, Event, StudyRun
from driftloop_server.experiments.cycle.summary import Summary
from driftloop_server.experiments.gate import Gate
from driftloop_server.experiments.usage import Tally
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import from_proto, resuming, to_proto
from driftloop_server.rpc.chain_messages import chain_message, error_message, step_message
from driftloop_server.rpc.prediction_messages import prediction_message
from driftloop_server.rpc.streams import Write
from driftloop_server.rpc.to_proto import plain
from driftloop_server.runs.chains import chain_id
from driftloop_server.runs.ids import Modality
from driftloop_server.runs.predictions import question_id
from driftloop_server.runs.run import Run

_MAX_ERRORS = 500  # keeps the summary within 4 MiB


class StudyStream:
    """Streams a study to one call.

    Without a sandbox, making one raises NoIsolationError, so that no model is loaded in vain.
    """

    def __init__(
        self, write: Write, catalog: Catalog, sandbox: SandboxPool, gate: Gate | None = None
    ) -> None:
        sandbox.require()
        self.write, self._catalog, self._sandbox = write, catalog, sandbox
        self._gate, self._tally = gate or Gate(), Tally(Sampling())
        self._earlier: Run | None = None

    async def prepare(
        self,
        study: Study,
        step_source: StepSource,
        written_by: messages.Started,
        earlier: Run | None,
        *,
        entailment: bool,
    ) -> tuple[messages.Started, StudyRun]:
        """Makes every check that needs no reply, and returns `started` with the study to run.

        `written_by` gives `started` the models, the sampling and the prompts. `earlier` is the run
        that the study continues.
        """
        sandbox = await self._sandbox.info_for(study.language, study.via)
        encoder, entailer = self._catalog.encoder, self._catalog.entailer
        scorers = Scorers(
            await encoder.get(), self._sandbox, await entailer.get() if entailment else None
        )
        self._earlier, self._tally = earlier, Tally(from_proto.sampling(written_by.sampling))
        aliases = {Modality.CODE: written_by.model.alias, Modality.TEXT: _reader(written_by)}
        run = await asyncio.to_thread(StudyRun, study, step_source, scorers, self._tally, aliases)
        started = messages.Started(
            encoder=to_proto.encoder_info(encoder),
            entailer=to_proto.encoder_info(entailer) if entailment else None,
            sandbox=sandbox,
        )
        started.MergeFrom(to_proto.started(study))
        started.MergeFrom(written_by)
        if not isinstance(step_source, RecordedSteps):
            digests = await asyncio.to_thread(resuming.digests_of, map(to_proto.task, study.tasks))
            await asyncio.to_thread(resuming.mark, started, digests, earlier)
        await run.require_ready()
        return started, run

    async def run(
        self, started: messages.Started, run: StudyRun, pilot_answers: Iterable[messages.Prediction]
    ) -> None:
        """Runs the prepared study. The events of the run that it continues are not written."""
        await self.write(messages.Event(started=started))
        for answer in sorted(pilot_answers, key=question_id):
            self._count(started, answer)
            if not (self._earlier and question_id(answer) in self._earlier.pilot_answers):
                await self.write(messages.Event(pilot_answer=answer))
        try:
            async with self._gate.guarding():
                await run.run(self.emit)
        except TokenLimitError:
            await self.write(to_proto.stopped(self._tally))

    async def stop_in_pilot(
        self, started: messages.Started, pilot_answers: Iterable[messages.Prediction]
    ) -> None:
        """Ends the stream of a run that reached its limit of tokens before it could start."""
        for answer in pilot_answers:
            self._count(started, answer)
        await self.write(to_proto.stopped(self._tally))

    def _count(self, started: messages.Started, pilot_answer: messages.Prediction) -> None:
        is_truncated = pilot_answer.status == messages.STATUS_TRUNCATED
        reply = from_proto.reply(pilot_answer.generation, truncated=is_truncated)
        self._tally.add(_reader(started), reply, is_truncated=is_truncated)

    async def emit(self, happened: Event) -> None:
        event = _event(happened)
        if event.HasField("summary"):
            event.summary.MergeFrom(messages.Summary(**to_proto.totals(self._tally)))
        if not (self._earlier and _is_in(self._earlier, event)):
            await self.write(event)


def _reader(started: messages.Started) -> str:
    """Returns the alias of the model that reads code, to describe it or to answer a question."""
    return started.describer.alias or started.model.alias


def _is_in(earlier: Run, event: messages.Event) -> bool:
    match event.WhichOneof("event"):
        case "task" if (id_ := event.task.task.id) in earlier.tasks:
            if (reason := event.task.set_aside_reason) and not earlier.tasks[id_].set_aside_reason:
                raise NotTheSameRunError(f"task {id_} ran in {earlier.name}, but now {reason}")
            return True
        case "step":
            return event.step.index < earlier.steps.count(chain_id(event.step))
        case "chain_finished":  # a program near its time limit may fare otherwise this time
            return earlier.chains.get(chain_id(event.chain_finished)) == event.chain_finished
        case "prediction":
            return earlier.has_answer(question_id(event.prediction))
    return False


def _event(happened: Event) -> messages.Event:
    match happened:
        case CheckedTask(task, reason, asked_tests):
            checked = messages.TaskChecked(
                task=to_proto.task(task),
                set_aside_reason=to_proto.one_line(reason),
                asked_tests=asked_tests,
            )
            return messages.Event(task=checked)
        case ScoredStep():
            return messages.Event(step=step_message(happened))
        case Token(chain, index, text):
            return messages.Event(token=messages.Token(**plain(chain), index=index, text=text))
        case Chain():
            return messages.Event(chain_finished=chain_message(happened))
        case ChainError():
            return messages.Event(chain_error=error_message(happened))
        case Prediction():
            return messages.Event(prediction=prediction_message(happened))
        case Summary():
            summary = plain(happened) | to_proto.set_aside(happened.set_aside)
            summary["errors"] = map(error_message, happened.errors[:_MAX_ERRORS])
            summary["error_total"] = len(happened.errors)
            return messages.Event(summary=messages.Summary(**summary))
    assert_never(happened)
