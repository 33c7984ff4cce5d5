"""Checks a study's request in full before any model is loaded, and then estimates or runs it."""

import asyncio
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from driftloop import messages
from driftloop_server.core.backend import Backend
from driftloop_server.core.errors import BadRequestError, NotTheSameRunError, TokenLimitError
from driftloop_server.experiments.cycle.cost import add_pilot, cost_of
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.pilot import pilot
from driftloop_server.experiments.cycle.predictions import Prediction
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.experiments.cycle.step_sources import GeneratedSteps, ResumedSteps, StepSource
from driftloop_server.experiments.cycle.study import StudyRun
from driftloop_server.experiments.gate import Gate
from driftloop_server.languages import language_named
from driftloop_server.rpc import from_proto, resuming, to_proto
from driftloop_server.rpc.prediction_messages import answer_of, prediction_message
from driftloop_server.rpc.recordings import answers_in, steps_in
from driftloop_server.rpc.study_stream import StudyStream
from driftloop_server.rpc.task_sets import tasks_in
from driftloop_server.runs.ids import ChainId, Modality
from driftloop_server.runs.predictions import question_id
from driftloop_server.runs.run import Run
from driftloop_server.tasks.graded.generator import DIFFICULTIES

_BEFORE_A_PILOT = 5  # the difficulty at which a request is checked and estimated


class StudyPlan:
    def __init__(
        self,
        request: messages.RunStudyRequest,
        in_flight: int,
        gate: Gate | None = None,
        known_pilot: messages.Pilot | None = None,
    ) -> None:
        """`known_pilot` is that of another run, whose difficulty this study is to share."""
        self._request, self._options, self._in_flight = request, request.options, in_flight
        self.gate = gate or Gate(from_proto.most_tokens(request))
        self._earlier = earlier = resuming.earlier_run(request)
        self._pilot_answers = dict(earlier.pilot_answers) if earlier else {}
        self._pilot = _settled_pilot(request, earlier, known_pilot)
        self._needs_pilot = request.task_set.generate.pilot and self._pilot is None
        if self._pilot and earlier and earlier.is_in_pilot:
            self._earlier = None
        self.study = self._study_at(self._pilot.difficulty if self._pilot else _BEFORE_A_PILOT)
        language = language_named(self.study.language)
        self._prompts = from_proto.prompts(request.options.prompts, language)
        self._sampling = from_proto.sampling(request.options.sampling)

    def cost(self, *, runs_the_pilot: bool = True) -> messages.CostEstimate:
        """Of runs that share a pilot, only one `runs_the_pilot`."""
        done, answered = dict[ChainId, int](), set()
        if run := self._earlier:
            done = {key: run.steps.count(key) for key in run.steps}
            done |= dict.fromkeys(run.chains, sys.maxsize)
            answered = set(filter(run.has_answer, run.statuses))
        cost = cost_of(self.study, self._prompts, self._sampling, done, answered)
        if self._needs_pilot:
            hardest = cost_of(
                self._study_at(DIFFICULTIES[-1]), self._prompts, self._sampling, {}, ()
            )
            cost.most_tokens = hardest.most_tokens
            if runs_the_pilot:
                add_pilot(cost, self._sampling, len(self._pilot_answers))
        return messages.CostEstimate(**vars(cost))

    async def check(
        self, stream: StudyStream, writers: Mapping[Modality, Backend], written_by: messages.Started
    ) -> None:
        """Raises what would keep the study from starting or from measuring anything."""
        _, run = await self._prepare(stream, self._models(stream, writers, written_by), written_by)
        await run.require_a_fit_task()

    async def run(
        self,
        stream: StudyStream,
        writers: Mapping[Modality, Backend],
        written_by: messages.Started,
        first_writers: Mapping[Modality, Backend] | None = None,
    ) -> None:
        models = self._models(stream, writers, written_by)
        if self._needs_pilot:
            started, _ = await self._prepare(stream, models, written_by)
            try:
                await self._run_pilot(stream, models, started)
            except TokenLimitError:
                return await stream.stop_in_pilot(started, self._pilot_answers.values())
        models = replace(models, first_writers=first_writers or {})
        started, run = await self._prepare(stream, models, written_by)
        return await stream.run(started, run, self._pilot_answers.values())

    async def _prepare(
        self, stream: StudyStream, models: GeneratedSteps, written_by: messages.Started
    ) -> tuple[messages.Started, StudyRun]:
        if self._pilot:
            written_by.pilot.CopyFrom(self._pilot)
        source: StepSource = models
        if run := self._earlier:
            source = ResumedSteps(steps_in(run, self.study.parallel), models, answers_in(run))
        return await stream.prepare(
            self.study, source, written_by, run, entailment=self._options.entailment
        )

    def _models(
        self, stream: StudyStream, writers: Mapping[Modality, Backend], written_by: messages.Started
    ) -> GeneratedSteps:
        """Fits the sampling and the prompts to the models, and adds both to `written_by`."""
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
        return models

    def _prompts_across(self) -> dict[str, Prompts]:
        """Returns the prompts for each language of a study that goes through a second."""
        if not self.study.via:
            return {}
        own, via = language_named(self.study.language), language_named(self.study.via)
        return {
            own.name: replace(self._prompts, rewrite=Prompts.translating(via, own)),
            via.name: replace(Prompts.defaults(via), rewrite=Prompts.translating(own, via)),
        }

    async def _run_pilot(
        self, stream: StudyStream, models: GeneratedSteps, started: messages.Started
    ) -> None:
        """Asks what the earlier try had not, and settles the study on the difficulty found."""

        async def keep(made: Prediction) -> None:
            answer = prediction_message(made)
            if self._pilot_answers.setdefault(question_id(answer), answer) is answer:
                await show(messages.Event(pilot_answer=answer))

        async def show(event: messages.Event) -> None:
            if self._request.stream_pilot:
                await stream.write(event)

        recorded = {key: answer_of(it) for key, it in self._pilot_answers.items()}
        await show(messages.Event(pilot_started=started))
        async with self.gate.guarding():
            found = await pilot(ResumedSteps(lambda _: (), models, recorded.get), self.study, keep)
        self._earlier = None  # it had only the pilot, so the study itself starts afresh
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
        if not (run := self._earlier):
            return study
        if run.started.controls and not (run.started.questions or request.questions):
            # A file from before there were questions is finished as it was begun.
            study = replace(study, questions=False, examples_removed=False)
        return replace(
            study,
            set_aside=run.set_aside,
            asked_tests=run.asked_tests,
            unused_tokens=run.unused_tokens,
        )


def _settled_pilot(
    request: messages.RunStudyRequest, earlier: Run | None, known: messages.Pilot | None
) -> messages.Pilot | None:
    """Returns the pilot that has already chosen the difficulty which the request leaves open."""
    if not request.task_set.generate.pilot:
        if earlier and earlier.is_in_pilot:
            raise NotTheSameRunError(f"cannot resume {earlier.name}: it left the difficulty open")
        return None
    if known is not None or earlier is None or earlier.is_in_pilot:
        return known
    if not earlier.started.HasField("pilot"):
        raise NotTheSameRunError(f"cannot resume {earlier.name}: it had no pilot")
    return earlier.started.pilot
