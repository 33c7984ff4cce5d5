"""A file of recorded chains, as a study that can be walked again."""

from dataclasses import replace
from typing import NamedTuple

from driftloop import messages
from driftloop_server.cycle.authors import Recording
from driftloop_server.cycle.chain import ChainId, Modality, Route, Step
from driftloop_server.cycle.identity_chain import is_identity_chain, read_identity_chains
from driftloop_server.cycle.study import Study
from driftloop_server.errors import BadFileError
from driftloop_server.programs.replies import Unusable
from driftloop_server.protocols import Reply
from driftloop_server.records import File, located, records_in
from driftloop_server.rpc import from_proto
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import Kind, Run
from driftloop_server.tasks.task import Task, validate_task
from driftloop_server.wording import FINISH_IT, is_greedy


class Recorded(NamedTuple):
    study: Study
    author: Recording
    written_by: messages.Started


def recording_in(file: File) -> Recorded:
    _, first = next(records_in(file), (0, {}))
    if not is_identity_chain(first):
        if (run := read_run(file)).kind is not Kind.CYCLE:
            advice = ". `driftloop rtce score` takes it" * (run.kind is Kind.RTCE)
            raise BadFileError(f"{file.name} holds no chains, as its kind is {run.kind}{advice}")
        if run.summary.partial and not run.chains:
            raise BadFileError(f"{run.name} has no finished task. {FINISH_IT}")
        with located(file.name):
            return _of_run(run)
    tasks, steps, cycles = read_identity_chains(file)
    study = Study(tasks=tasks, starts=[Modality.TEXT], cycles=cycles)
    written_by = messages.Started(model=messages.ModelInfo(alias=file.name))
    return Recorded(study, Recording(steps, greedy=False), written_by)


def chain_id(part: messages.Step | messages.ChainFinished) -> ChainId:
    start = from_proto.member(Modality, part.start, "a start")
    return ChainId(
        part.task_id, start, part.repeat, from_proto.member(Route, part.route, "a route")
    )


def _of_run(run: Run) -> Recorded:
    started = run.started
    options = messages.Options(
        cycles=started.cycles, sampling=started.sampling, masking=started.masking
    )
    request = messages.RunStudyRequest(
        starts=started.starts, repeats=started.repeats, controls=started.controls, options=options
    )
    study = from_proto.study(
        request, [_task(own.task) for own in run.tasks.values()], Study.parallel
    )
    reasons = {id_: own.set_aside_reason for id_, own in run.tasks.items() if own.set_aside_reason}
    steps = {chain_id(own[0]): list(map(_step, own)) for own in run.steps.values()}
    kept = "model", "describer", "sampling", "prompts", "runs_every_cycle"
    written_by = messages.Started(**{f.name: v for f, v in started.ListFields() if f.name in kept})
    study = replace(study, set_aside=reasons, partial=run.summary.partial)
    return Recorded(study, Recording(steps, is_greedy(started)), written_by)


def _task(message: messages.Task) -> Task:
    task = from_proto.task(message)
    with located(f"task {task.id[:80]}"):
        validate_task(replace(task, code=task.code or "pass"))  # IdentityChain's have no reference
    return task


def _step(message: messages.Step) -> Step:
    modality = from_proto.member(Modality, message.modality, "a step's modality")
    step = Step(message.index, modality, message.content)
    if not message.content and message.status != messages.STATUS_DESCRIBED:
        failure = from_proto.member(Unusable, message.status, "an empty step's status", "status")
        step = replace(step, failure=failure)
    if not message.HasField("generation"):
        return step
    made = message.generation
    truncated = step.failure is Unusable.TRUNCATED
    tokens = made.prompt_tokens, made.reply_tokens
    reply = Reply(made.reply, truncated, *tokens, made.cached, made.hardware, made.worker)
    return replace(step, prompt=from_proto.prompt(made.prompt), reply=reply)
