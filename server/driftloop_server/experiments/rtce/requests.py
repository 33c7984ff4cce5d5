"""Reads RTCE's requests: a run to make, its items, or answers to judge."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from driftloop import messages
from driftloop_server.core.backend import Thinking
from driftloop_server.core.enum_names import find_member
from driftloop_server.core.errors import BadFileError, BadRequestError
from driftloop_server.core.files import File
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import read_records
from driftloop_server.experiments import requests
from driftloop_server.experiments.rtce.generator import DEFAULT_COUNT, generated_texts
from driftloop_server.experiments.rtce.item_files import Input, make_items, read_inputs
from driftloop_server.experiments.rtce.items import Codec, Item, RtceTask, Rule
from driftloop_server.experiments.rtce.questions import Questions, whole_reply
from driftloop_server.experiments.rtce.trials import RtceDesign, default_max_tokens
from driftloop_server.runs.conversion import enum_member, from_message
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import Kind, RunRecord

_Record = tuple[str, dict[str, Any]]


def read_rule(number: int) -> Rule:
    return enum_member(Rule, messages.Rule, number or messages.RULE_STRICT)


def read_design(request: messages.RunInversionRequest, parallel: int) -> RtceDesign:
    tasks = {find_member(RtceTask, name, "task") for name in request.tasks} or set(RtceTask)
    samples = requests.at_least_one(request, "samples", RtceDesign.samples)
    require_within("samples", samples, "`samples`")
    require_within("rounds", request.rounds, "`rounds`")
    if RtceTask.CHAINED in tasks and RtceTask.OUTPUT not in tasks:
        raise BadRequestError("the chained trip starts with the task `output`, so ask for both")
    if request.steered and not request.rounds:
        raise BadRequestError("`steered` goes with `rounds` of self-reflection")
    items = read_items(request.item_set, read_rule(request.rule))
    sampling = requests.sampling(request.sampling, default_max_tokens(items))
    if request.direct and sampling.thinking is Thinking.ON:
        raise BadRequestError("`direct` makes the model answer at once, so it cannot also think")
    design = RtceDesign(
        items=items,
        tasks=[task for task in RtceTask if task in tasks],
        samples=samples,
        rounds=request.rounds,
        questions=from_message(Questions, request),
        sampling=replace(sampling, thinking=Thinking.OFF) if request.direct else sampling,
        parallel=requests.parallel(request, parallel),
    )
    require_within("attempts", design.attempt_count, "the number of attempts")
    return design


def read_answers(
    request: messages.ScoreAnswersRequest, file: File
) -> tuple[Iterator[_Record], bool]:
    """Returns the answers to judge, and whether they are from a partial run."""
    if bool(request.answers) == request.HasField("file"):
        raise BadRequestError("give one of `answers` and `file`")
    if request.answers:
        require_within("solutions", len(request.answers), "the number of answers")
        return _given_answers(request), False
    if (first := next(read_records(file), None)) is None:
        raise BadFileError(f"{file.name} holds no answers")
    if "started" in first[1]:
        return _recorded_answers(
            run := read_run(file), read_rule(request.rule)
        ), run.summary.partial
    require_within("solutions", file.fewest_records(), "the number of answers")
    return read_records(file), False


def read_items(wanted: messages.ItemSet, rule: Rule) -> list[Item]:
    chosen = {find_member(Codec, name, "codec") for name in wanted.codecs} or set(Codec)
    if wanted.files or wanted.inputs:
        if wanted.seed or wanted.length:
            raise BadRequestError("`seed` and `length` are for generated texts, not for given ones")
        require_within("items", len(wanted.inputs), "the number of inputs")
        inputs = [Input(f"input {n}", text) for n, text in enumerate(wanted.inputs, start=1)]
        for file in wanted.files:
            inputs += read_inputs(requests.file(file))
            require_within("items", len(inputs), "the number of inputs")
    else:
        texts = generated_texts(wanted.limit or DEFAULT_COUNT, wanted.seed, wanted.length)
        inputs = [Input("a generated text", text, family) for text, family in texts.items()]
    return make_items(inputs, [codec for codec in Codec if codec in chosen], rule, wanted.limit)


def _given_answers(request: messages.ScoreAnswersRequest) -> Iterator[_Record]:
    for number, answer in enumerate(request.answers, start=1):
        fields = {field.name: value for field, value in answer.ListFields()}
        yield f"answer {number}", {"input": "", "reply": ""} | fields


def _recorded_answers(run: RunRecord, rule: Rule) -> Iterator[_Record]:
    if run.kind != Kind.RTCE:
        raise BadFileError(f"{run.name} is not an RTCE run")
    design = run.started.inversion
    for key, rounds in run.attempts.items():
        item = run.items[key.item_id]
        if item.codec == Codec.AE and (asked := read_rule(design.rule)) is not rule:
            raise BadRequestError(
                f"{run.name} has arithmetic coding, whose questions differ by rule. "
                f"Judge it with --rule {asked}"
            )
        # A steered run's later answers were chosen by the truth.
        attempt = rounds[0 if design.steered else -1]
        if key.task != RtceTask.CHAINED:
            made, truncated = attempt.generation, attempt.truncated
            record = {name: getattr(item, name) for name in ("codec", "input", "family")}
            reply = whole_reply(made.prompt.prefill, made.reply, truncated=truncated)
            record |= {"task": key.task, "reply": reply, "truncated": truncated}
            yield f"{run.name}, item {key.item_id[:80]}", record
