"""Checks a study's request in full before any model is loaded, and then estimates or runs it."""

import asyncio
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.core.errors import BadRequestError, NotTheSameRunError, TokenLimitError
from driftloop_server.experiments.cycle.chain import ChainId, Modality
from driftloop_server.experiments.cycle.cost import add_pilot, cost_of
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.pilot import pilot
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.experiments.cycle.step_sources import GeneratedSteps, ResumedSteps, StepSource
from driftloop_server.experiments.gate import Gate
from driftloop_server.languages import language_named
from driftloop_server.rpc import from_proto, resuming, to_proto
from driftloop_server.rpc.chain_messages import chain_id_of
from driftloop_server.rpc.prediction_messages import question_id_of
from driftloop_server.rpc.recordings import answers_in, steps_in
from driftloop_server.rpc.study_stream import StudyStream
from driftloop_server.rpc.task_sets import tasks_in
from driftloop_server.tasks.graded.generator import DIFFICULTIES

_BEFORE_A_PILOT = 5  # the difficulty at which a request is checked and estimated


class StudyPlan:
    def __init__(
        self, request: messages.RunStudyRequest, in_flight: int, gate: Gate | None = None
    ) -> None:
        self._request, self._options, self._in_flight = request, request.options, in_flight
        self.gate = gate or Gate(from_proto.most_tokens(request))
        self.earlier = resuming.earlier_run(request)
        wants_pilot = request.task_set.generate.pilot
        if wants_pilot and self.earlier and not self.earlier.started.HasField("pilot"):
            raise NotTheSameRunError(f"cannot resume {self.earlier.name}: it had no pilot")
        self._pilot = self.earlier.started.pilot if self.earlier and wants_pilot else None
        chosen = self._pilot.difficulty if self._pilot else _BEFORE_A_PILOT
        self._needs_pilot = wants_pilot and not self.earlier
        self.study = self._study_at(chosen)
        language = language_named(self.study.language)
        self._prompts = from_proto.prompts(request.options.prompts, language)
        self._sampling = from_proto.sampling(request.options.sampling)

    def cost(self) -> messages.CostEstimate:
        done, answered = dict[ChainId, int](), set()
        if run := self.earlier:
            done = {chain_id_of(key): run.steps.count(key) for key in run.steps}
            done |= dict.fromkeys(map(chain_id_of, run.chains), sys.maxsize)
            answered = set(map(question_id_of, filter(run.has_answer, run.statuses)))
        cost = cost_of(self.study, self._prompts, self._sampling, done, answered)
        if self._needs_pilot:
            hardest = cost_of(
                self._study_at(DIFFICULTIES[-1]), self._prompts, self._sampling, {}, ()
            )
            cost.most_tokens = hardest.most_tokens
            add_pilot(cost, self._sampling)
        return messages.CostEstimate(**vars(cost))

    async def run(
        self,
        stream: StudyStream,
        writers: Mapping[Modality, Backend],
        written_by: messages.Started,
        first_writers: Mapping[Modality, Backend] | None = None,
    ) -> None:
        sampling = from_proto.fitted(self._sampling, self._options.sampling, writers.values())
        asked = [modality for modality, writer in writers.items() if not writer.prefills]
        prompts = self._prompts.asking_for_prefill(asked, keep=False)
        written_by.MergeFrom(
            messages.Started(sampling=to_proto.plain(sampling), prompts=to_proto.plain(prompts))
        )
        if not (self.study.questions or self._request.task_set.generate.pilot):
            written_by.prompts.ClearField("ask")
        thinking = [m for m, writer in writers.items() if writer.provenance.will_think(sampling)]
        prompts = prompts.asking_for_prefill(thinking, keep=True)
        across = {
            name: each.asking_for_prefill(asked, keep=False).asking_for_prefill(thinking, keep=True)
            for name, each in self._prompts_across().items()
        }
        on_token = stream.emit if self._options.stream_tokens else None
        models = GeneratedSteps(
            writers, prompts, sampling, on_token, self.gate, self.study.questions, across=across
        )
        written_by.runs_every_cycle = sampling.greedy and not models.greedy
        if self._needs_pilot:
            await self._run_pilot(models)
        written_by.MergeFrom(messages.Started(pilot=self._pilot))
        models = replace(models, first_writers=first_writers or {})
        source: StepSource = models
        if run := self.earlier:
            source = ResumedSteps(steps_in(run, self.study.parallel), models, answers_in(run))
        await stream.run(self.study, source, written_by, entailment=self._options.entailment)

    def _prompts_across(self) -> dict[str, Prompts]:
        """Returns the prompts for each language of a study that goes through a second."""
        if not self.study.via:
            return {}
        own, via = language_named(self.study.language), language_named(self.study.via)
        return {
            own.name: replace(self._prompts, rewrite=Prompts.translating(via, own)),
            via.name: replace(Prompts.defaults(via), rewrite=Prompts.translating(own, via)),
        }

    async def _run_pilot(self, models: GeneratedSteps) -> None:
        try:
            async with self.gate.guarding():
                found = await pilot(models, self.study)
        except TokenLimitError as error:
            raise BadRequestError(
                f"{error} on the pilot. Allow more, or give a difficulty"
            ) from None
        # The easiest levels have only some hundreds of different tasks.
        for difficulty in range(found.difficulty, DIFFICULTIES.stop):
            with suppress(BadRequestError):
                self.study = await asyncio.to_thread(self._study_at, difficulty)
                self._pilot = messages.Pilot(
                    **to_proto.plain(replace(found, difficulty=difficulty))
                )
                return
        raise BadRequestError("no difficulty has that many different tasks. Ask for fewer")

    def _study_at(self, difficulty: int) -> Study:
        """Returns the study. `difficulty` matters only if the request leaves it to a pilot."""
        request = self._request
        study = from_proto.study(request, tasks_in(request.task_set, difficulty), self._in_flight)
        if not (run := self.earlier):
            return study
        if run.started.controls and not (run.started.questions or request.questions):
            # A file from before there were questions is finished as it was begun.
            study = replace(study, questions=False, examples_removed=False)
        return replace(study, set_aside=run.set_aside, asked_tests=run.asked_tests)
