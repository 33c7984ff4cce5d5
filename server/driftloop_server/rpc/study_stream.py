"""Runs a study with this server's scorers, and writes its events to one call."""

import asyncio
from typing import assert_never

from driftloop import messages
from driftloop_server.experiments.cycle.chain import ChainError
from driftloop_server.experiments.cycle.scoring import Chain, ScoredStep, Scorers
from driftloop_server.experiments.cycle.step_sources import StepSource, Token
from driftloop_server.experiments.cycle.study import CheckedTask, Event, Study, StudyRun
from driftloop_server.experiments.cycle.summary import Summary
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import to_proto
from driftloop_server.rpc.chain_messages import chain_message, error_message, step_message
from driftloop_server.rpc.sandbox_pool import SandboxPool
from driftloop_server.rpc.streams import Write
from driftloop_server.rpc.to_proto import plain

_MAX_ERRORS = 500  # keeps the summary within 4 MiB


class StudyStream:
    """Streams a study to one call.

    Without a sandbox, making one raises NoIsolationError, so that no model is loaded in vain.
    """

    def __init__(self, write: Write, catalog: Catalog, sandbox: SandboxPool) -> None:
        sandbox.require()
        self._write, self._catalog, self._sandbox = write, catalog, sandbox

    async def run(
        self,
        study: Study,
        step_source: StepSource,
        written_by: messages.Started,
        *,
        entailment: bool,
    ) -> None:
        """Runs the study. `written_by` gives `started` the models, the sampling and the prompts."""
        encoder, entailer = self._catalog.encoder, self._catalog.entailer
        scorers = Scorers(
            await encoder.get(), self._sandbox, await entailer.get() if entailment else None
        )
        run = await asyncio.to_thread(StudyRun, study, step_source, scorers)
        await run.require_ready()
        started = messages.Started(
            encoder=to_proto.encoder_info(encoder),
            entailer=to_proto.encoder_info(entailer) if entailment else None,
            sandbox=self._sandbox.info,
        )
        started.MergeFrom(to_proto.started(study))
        started.MergeFrom(written_by)
        await self._write(messages.Event(started=started))
        await run.run(self.emit)

    async def emit(self, event: Event) -> None:
        await self._write(_event(event))


def _event(happened: Event) -> messages.Event:
    match happened:
        case CheckedTask(task, reason):
            checked = messages.TaskChecked(
                task=to_proto.task(task), set_aside_reason=to_proto.one_line(reason)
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
        case Summary():
            summary = plain(happened) | to_proto.set_aside(happened.set_aside)
            summary["errors"] = map(error_message, happened.errors[:_MAX_ERRORS])
            summary["error_total"] = len(happened.errors)
            return messages.Event(summary=messages.Summary(**summary))
    assert_never(happened)
