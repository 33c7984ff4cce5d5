"""Runs the study that a request describes, after a pilot if it leaves the difficulty open."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from driftloop import messages
from driftloop_server.core.backend import Backend, Prompt
from driftloop_server.core.errors import BadRequestError, NotTheSameRunError
from driftloop_server.core.task import Task
from driftloop_server.experiments import requests, task_sets
from driftloop_server.experiments.cycle import events, streaming
from driftloop_server.experiments.cycle.cost import add_pilot, estimate_cost
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.pilot import pilot
from driftloop_server.experiments.cycle.predictions import Prediction
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.experiments.cycle.step_sources import (
    GeneratedSteps,
    ResumedSteps,
    StepSource,
    fit_prompts,
)
from driftloop_server.experiments.cycle.study import StudyRun
from driftloop_server.experiments.session import Session
from driftloop_server.languages import language_named
from driftloop_server.runs.conversion import from_message, to_message
from driftloop_server.runs.ids import ChainId, Modality, QuestionId
from driftloop_server.runs.run import RunRecord
from driftloop_server.tasks.examples import has_examples
from driftloop_server.tasks.generator.composing import DIFFICULTIES
from driftloop_server.tasks.generator.drawing import graded_tasks

_BEFORE_A_PILOT = 5  # the difficulty at which a request is checked and estimated
_SAMPLE = 20  # of the hardest tasks, which are slow to generate, for the most that a study may cost
_CHAINS_A_SLOT = 4  # with many begun early, the batch stays full until the longest are nearly done


class Shared(NamedTuple):
    """This is what a study shares with the others of its sweep.

    Attributes:
        read_tasks: It takes the difficulty, which matters only if that is left to a pilot.
        pilot: The pilot of another run, whose difficulty this study is to take.
        removes_quotes: False if the other runs were begun without that.
        stops_at_failure: After the first look, a chain ends at the first program that fails.
    """

    read_tasks: Callable[[int], Sequence[Task]]
    looks: Sequence[int] = ()
    pilot: messages.Pilot | None = None
    removes_quotes: bool = True
    stops_at_failure: bool = False


class CycleExperiment:
    """This is the experiment of round trips between text and code.

    Attributes:
        first_writers: Takes the models' place in the first round trip of each chain, if it is
            filled before the study runs.
    """

    def __init__(
        self,
        request: messages.RunStudyRequest,
        session: Session,
        shared: Shared | None = None,
    ) -> None:
        self._shared = shared or Shared(partial(task_sets.read_task_set, request.task_set))
        self._request, self._session, options = request, session, request.options
        self._aliases = (
            options.model,
            options.describer or options.model,
            options.writer or options.model,
        )
        most = session.most_in_flight(self._aliases, _CHAINS_A_SLOT)
        self._parallel = requests.parallel(request, most)
        earlier = session.earlier
        self._pilot_answers = dict(earlier.pilot_answers) if earlier else {}
        self._pilot = _settled_pilot(request, earlier, self._shared.pilot)
        self._asks_in_prose = _asks_in_prose(options.prompts, earlier)
        if self._pilot and earlier and earlier.is_in_pilot:
            session.earlier = None
        self._stops_at_failure = self._shared.stops_at_failure
        if earlier:
            self._stops_at_failure = earlier.started.stops_at_failure
        self.study = self._study_at(self._pilot.difficulty if self._pilot else _BEFORE_A_PILOT)
        self._prompts = read_prompts(options.prompts, self.study.language, self.study.tasks)
        if not self._asks_in_prose:
            self._prompts = replace(self._prompts, ask_in_prose=self._prompts.ask)
        self._sampling = requests.sampling(options.sampling)
        self.first_writers: dict[Modality, Backend] = {}
        self._removes_quotes = earlier.removes_quotes if earlier else self._shared.removes_quotes
        self.is_cached = not options.no_cache
        self._run: StudyRun | None = None

    @property
    def needs_pilot(self) -> bool:
        return self._request.task_set.generate.pilot and self._pilot is None

    async def prepare(self) -> None:
        # First, so that no model is loaded for programs that cannot run.
        await self._session.lab.sandbox.info_for(self.study.language, self.study.via)
        models = await self._session.load(*self._aliases, cached=self.is_cached)
        self.coder, self.describer, self._writer = models
        self._written_by = messages.Started(
            model=self.coder.info,
            describer=None if self.describer is self.coder else self.describer.info,
            writer=self._writer.info if self.study.has_writer else None,
        )
        self._models = self._fit_to_models()
        loaded = {Modality.CODE: self.coder.loaded, Modality.TEXT: self.describer.loaded}
        names = [field.name for field, _ in self._written_by.prompts.ListFields()]
        rendered = await self._models.prompts.render(loaded, self._models.sampling, names)
        self._written_by.rendered_prompts.update(rendered)
        self._run = await self._admit()

    async def estimate(self, *, runs_the_pilot: bool = True) -> messages.CostEstimate:
        """Of studies that share a pilot, only one `runs_the_pilot`."""
        if self._run:
            await self._run.require_a_fit_task()
        return await asyncio.to_thread(self._cost, runs_the_pilot)

    async def estimate_first(self, task_count: int) -> messages.CostEstimate:
        """Returns what the first tasks would use, without a pilot."""
        first = replace(self.study, tasks=list(islice(self.study.tasks, task_count)))
        return await asyncio.to_thread(self._cost_without_pilot, first)

    async def hold_models(self) -> None:
        """Keeps the models in memory again, for a study that was prepared earlier."""
        await self._session.load(*self._aliases)

    async def settle_difficulty(self) -> None:
        if self.needs_pilot:
            await self._run_pilot()
            self._run = await self._admit()

    async def run(self, until: int | None = None) -> messages.Summary:
        """Runs the first `until` tasks, or all. Called again, it resumes the run from there."""
        await self.settle_difficulty()
        assert self._run is not None
        answers, self._pilot_answers = self._pilot_answers, {}
        summary = await streaming.run_study(self._session, self._run, answers.values(), until)
        self._session.started.resumed = True
        return summary

    def _study_at(self, difficulty: int) -> Study:
        """Returns the study. `difficulty` matters only if the request leaves it to a pilot."""
        request, earlier = self._request, self._session.earlier
        tasks = self._shared.read_tasks(difficulty)
        given = {"tasks": tasks, "parallel": self._parallel, "looks": self._shared.looks}
        study = from_message(Study, request, request.options, **given)
        # The controls bring the questions with them, unless the run was begun without.
        with_controls = study.controls and (not earlier or earlier.started.questions)
        questions = study.questions or study.only_questions or with_controls
        removes_examples = (questions or study.only_losses) and not study.only_questions
        options = request.options
        study = replace(
            study,
            starts=[start for start in Modality if start in study.starts],
            questions=questions,
            asks_in_prose=questions and self._asks_in_prose,
            examples_removed=removes_examples and has_examples(tasks),
            has_writer=bool(options.writer),
            has_describer=options.describer not in ("", options.model),
            via=study.via and requests.language(study.via, "`via`").name,
        )
        if self._stops_at_failure:
            looks = earlier.started.looks if earlier else study.looks
            study = replace(study, until_failure={task.id for task in tasks[looks[0] :]})
        study.require_valid()
        if not earlier:
            return study
        return replace(
            study,
            set_aside=earlier.set_aside,
            asked_tests=earlier.asked_tests,
            unguessed_tests=earlier.unguessed_tests,
        )

    def _fit_to_models(self) -> GeneratedSteps:
        """Fits the sampling and the prompts to the models, and notes both for `started`."""
        options, study = self._request.options, self.study
        writers = {Modality.CODE: self.coder.backend, Modality.TEXT: self.describer.backend}
        sampling = requests.fitted(self._sampling, options, writers.values())
        if study.repeats > 1 and sampling.greedy:
            raise BadRequestError(
                "greedy repeats are all the same. Set a temperature, or use 1 repeat"
            )
        asked = [modality for modality, writer in writers.items() if not writer.prefills]
        fitted = partial(fit_prompts, writers=writers, sampling=sampling)
        models = GeneratedSteps(
            writers,
            fitted(self._prompts),
            sampling,
            on_token=partial(streaming.emit, self._session) if options.stream_tokens else None,
            generate=self._session.ask,
            removes_examples=study.questions or study.only_losses,
            removes_quotes=self._removes_quotes,
            first_writers=self.first_writers,
            across={name: fitted(each) for name, each in self._prompts_across().items()},
        )
        if study.has_writer:
            models = replace(models, fixed_writer=self._fit_to_writer(models))
        recorded = to_message(
            messages.Started,
            sampling=sampling,
            prompts=self._prompts.asking_for_prefill(asked, keep=False),
            runs_every_cycle=sampling.greedy and not models.greedy,
            removes_quotes=self._removes_quotes,
            stops_at_failure=self._stops_at_failure,
        )
        if not (study.questions or self._request.task_set.generate.pilot):
            recorded.prompts.ClearField("ask")
        if not (self._asks_in_prose and recorded.prompts.HasField("ask")):
            recorded.prompts.ClearField("ask_in_prose")
        self._written_by.MergeFrom(recorded)
        return models

    def _fit_to_writer(self, models: GeneratedSteps) -> GeneratedSteps:
        """Fits the writer's sampling and prompt to it alone, so that it judges all models alike."""
        writers = {Modality.CODE: self._writer.backend}
        sampling = requests.fitted(self._sampling, self._request.options, writers.values())
        prompts = fit_prompts(self._prompts, writers, sampling)
        return replace(models, writers=writers, prompts=prompts, sampling=sampling)

    def _prompts_across(self) -> dict[str, Prompts]:
        """Returns the prompts for each language of a study that goes through a second."""
        if not self.study.via:
            return {}
        own, via = language_named(self.study.language), language_named(self.study.via)
        return {
            own.name: replace(self._prompts, rewrite=Prompts.translating(via, own)),
            via.name: replace(Prompts.defaults(via), rewrite=Prompts.translating(own, via)),
        }

    async def _admit(self) -> StudyRun:
        difficulty = self._pilot.difficulty if self._pilot else None
        task_set = task_sets.resolved(self._request.task_set, difficulty)
        written_by = messages.Started(pilot=self._pilot, task_set=task_set)
        written_by.MergeFrom(self._written_by)
        source: StepSource = self._models
        if earlier := self._session.earlier:
            steps = events.step_reader(earlier, self._parallel)
            source = ResumedSteps(steps, self._models, events.answer_reader(earlier))
        entailment = self._request.options.entailment
        return await streaming.admit_study(
            self._session, self.study, source, written_by, entailment=entailment
        )

    async def _run_pilot(self) -> None:
        """Asks what the earlier try had not, and settles the study on the difficulty found."""
        session, is_streamed = self._session, self._request.stream_pilot

        async def keep(made: Prediction) -> None:
            answer = events.prediction_message(made)
            self._pilot_answers[made.question.id] = answer
            if is_streamed:
                await session.emit(messages.Event(pilot_answer=answer))
            else:
                session.tally.add(messages.Event(pilot_answer=answer))

        if is_streamed:
            await session.emit(messages.Event(pilot_started=session.started))
        recorded = {id_: events.read_answer(each) for id_, each in self._pilot_answers.items()}
        found = await pilot(
            ResumedSteps(lambda _: (), self._models, recorded.get), self.study, keep
        )
        session.earlier = None  # it had only the pilot, so the study itself starts afresh
        # The easiest levels have fewer than 2,000 different tasks.
        for difficulty in range(found.difficulty, DIFFICULTIES.stop):
            with suppress(BadRequestError):
                self.study = await asyncio.to_thread(self._study_at, difficulty)
                self._pilot = to_message(messages.Pilot, found, difficulty=difficulty)
                return
        raise BadRequestError("no difficulty has that many different tasks. Ask for fewer")

    def _cost_without_pilot(self, study: Study) -> messages.CostEstimate:
        done, answered = dict[ChainId, int](), set[QuestionId]()
        if earlier := self._session.earlier:
            done = {chain: earlier.steps.count(chain) for chain in earlier.steps}
            done |= dict.fromkeys(earlier.chains, sys.maxsize)
            answered = set(filter(earlier.has_answer, earlier.statuses))
        return estimate_cost(study, self._prompts, self._sampling, done, answered)

    def _cost(self, runs_the_pilot: bool) -> messages.CostEstimate:
        cost = self._cost_without_pilot(self.study)
        if self.needs_pilot:
            count, language = len(self.study.tasks), self.study.language
            hardest = graded_tasks(min(count, _SAMPLE), 0, DIFFICULTIES[-1], language=language)
            sample = replace(self.study, tasks=hardest)
            at_most = estimate_cost(sample, self._prompts, self._sampling, {}, ())
            cost.most_tokens = round(at_most.most_tokens * count / len(hardest))
            if runs_the_pilot:
                add_pilot(cost, self._sampling, len(self._pilot_answers))
        return cost


def read_prompts(message: messages.Prompts, language: str, tasks: Iterable[Task] = ()) -> Prompts:
    """Fills in the language's default for each prompt that the message lacks."""
    given = {field.name: from_message(Prompt, it) for field, it in message.ListFields()}
    return replace(Prompts.defaults(language_named(language), tasks), **given)


def _asks_in_prose(given: messages.Prompts, earlier: RunRecord | None) -> bool:
    """Says whether there are two frames. A request that replaces only `ask` has that one alone."""
    if given.HasField("ask_in_prose"):
        return True
    if earlier and earlier.started.prompts.HasField("ask"):
        return earlier.started.prompts.HasField("ask_in_prose") and not given.HasField("ask")
    return not given.HasField("ask")


def _settled_pilot(
    request: messages.RunStudyRequest, earlier: RunRecord | None, known: messages.Pilot | None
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
