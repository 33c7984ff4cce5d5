"""Builds the training set: a checked, worked reply to each of the four tasks of each text."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.experiments.rtce.generator import generated_texts
from driftloop_server.experiments.rtce.item_files import read_inputs
from driftloop_server.experiments.rtce.items import FOUR_TASKS, Codec, Item, RtceTask, Rule
from driftloop_server.experiments.rtce.judge import judge
from driftloop_server.experiments.rtce.questions import Questions
from driftloop_server.training.tune.traces import (
    MAX_TRACE_CHARACTERS,
    TraceTooLongError,
    worked_reply,
)


@dataclass(frozen=True)
class TrainingExample:
    item: Item
    task: RtceTask
    question: str
    reply: str

    def line(self) -> str:
        turns = [("user", self.question), ("assistant", self.reply)]
        messages = [{"role": role, "content": content} for role, content in turns]
        about = {"codec": self.item.codec, "task": self.task, "input": self.item.text}
        return json.dumps({"messages": messages, **about}) + "\n"


@dataclass(frozen=True)
class TrainingSet:
    """A training set holds the examples, and in `left_out` counts those omitted, by reason."""

    examples: Sequence[TrainingExample]
    left_out: Counter[str]

    def lines(self) -> str:
        return "".join(example.line() for example in self.examples)


def training_set(
    codec: str,
    *,
    inputs: int,
    length: int,
    seed: int,
    rule: str,
    blind: bool,
    test_files: Collection[File] = (),
) -> TrainingSet:
    """Builds a set whose texts appear in no generated test and in none of `test_files`."""
    tested = {test_input.text for file in test_files for test_input in read_inputs(file)}
    questions = Questions(blind=blind)
    examples = []
    left_out = Counter[str]()
    for text in generated_texts(inputs, seed, length, training=True, avoid=tested):
        item = Item(Codec(codec), text, Rule(rule))
        for task in FOUR_TASKS:
            try:
                reply = worked_reply(item, task)
            except TraceTooLongError:
                left_out[f"their trace passes {MAX_TRACE_CHARACTERS:,} characters"] += 1
                continue
            if judge(item, task, reply).passed:
                examples.append(TrainingExample(item, task, questions.question(item, task), reply))
            else:
                left_out["their trace ends in a wrong answer"] += 1
    if not examples:
        raise BadRequestError(f"no example is left, as {' or '.join(left_out)}. Lower --length")
    return TrainingSet(examples, left_out)
