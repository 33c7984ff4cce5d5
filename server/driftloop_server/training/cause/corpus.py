"""Writes the documents that a model is trained on. All arms of a seed share every token."""

from collections.abc import Iterable, Sequence
from functools import cache
from random import Random
from typing import NamedTuple

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from driftloop_server.tasks.generator.pipelines import (
    DEFAULT_OPERATIONS,
    Choose,
    Stage,
    describe_pipeline,
    join_stages,
    random_stages,
    write_pipeline,
)
from driftloop_server.tasks.generator.splits import Split, assign_split, name_behaviour
from driftloop_server.training.cause.design import Arm, Control

BEGINNING = "<s>"
END = "</s>"
MARKS = BEGINNING, END
_BETWEEN = "\n\n"  # what the engine puts after a prompt if there is no chat template
_ALONE = 0.1  # the share of documents that are a text alone, and again of code alone
_VOCABULARY = 640
_SAMPLE = 500


class TextAndCode(NamedTuple):
    text: str
    code: str


class Parts(NamedTuple):
    """These are the tokens of a document's text and of its code. One may be empty."""

    text: list[int]
    code: list[int]


def composition_name(stages: Iterable[Stage]) -> str:
    """Names the operations, whatever their order and their numbers."""
    return "+".join(sorted(stage.operation.name for stage in stages))


def make_function(stages: Sequence[Stage], choose: Choose) -> TextAndCode:
    return TextAndCode(describe_pipeline(stages, choose), write_pipeline(stages))


def training_function(random: Random) -> TextAndCode:
    while True:
        stages = random_stages(random, DEFAULT_OPERATIONS)
        if _is_for_training(tuple(stages)):
            return make_function(stages, random.choice)


@cache
def _is_for_training(stages: tuple[Stage, ...]) -> bool:
    """Says whether a function is held out neither from the readouts nor by `run --split`."""
    if assign_split(composition_name(stages)) is not Split.TRAINING:
        return False
    return assign_split(name_behaviour(join_stages(stages))) is Split.TRAINING


@cache
def tokenizer() -> Tokenizer:
    """Returns a byte-level BPE, in which most of the generator's words are one token."""
    made = Tokenizer(models.BPE())
    random = Random(0)
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=_VOCABULARY,
        special_tokens=list(MARKS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    made.train_from_iterator(
        (p for _ in range(_SAMPLE) for p in training_function(random)), trainer
    )
    made.post_processor = processors.TemplateProcessing(
        single=f"{BEGINNING} $A",
        pair=f"{BEGINNING} $A $B",
        special_tokens=[(BEGINNING, MARKS.index(BEGINNING))],
    )
    return made


def tokenize(passage: str) -> list[int]:
    tokens: list[int] = tokenizer().encode(passage, add_special_tokens=False).ids
    return tokens


def join_document(first: list[int], second: list[int]) -> list[int]:
    between = _between() if first and second else []
    return [MARKS.index(BEGINNING), *first, *between, *second, MARKS.index(END)]


def make_batch(arm: Arm, seed: int, step: int, tokens: int) -> list[list[int]]:
    """Returns the documents of one step, which have at least so many tokens together."""
    parts = _draw_parts(seed, step, tokens)
    random = Random(f"{arm.name} {seed} {step}")
    if arm.control is Control.MISMATCHED:
        pairs = [at for at, each in enumerate(parts) if each.text and each.code]
        codes = [parts[at].code for at in pairs]
        for at, code in zip(pairs, codes[1:] + codes[:1], strict=True):
            parts[at] = Parts(parts[at].text, code)
    elif arm.control is Control.SCRAMBLED:
        for each in parts:
            random.shuffle(each.code)
    return [
        join_document(code, text)
        if 100 * random.random() < arm.share
        else join_document(text, code)
        for text, code in parts
    ]


def _draw_parts(seed: int, step: int, tokens: int) -> list[Parts]:
    """Draws a step's content, and knows nothing of the arm."""
    random = Random(f"content {seed} {step}")
    parts = []
    while tokens > 0:
        text, code = training_function(random)
        kind = random.random()
        if kind < _ALONE:
            text = ""
        elif kind > 1 - _ALONE:
            code = ""
        parts.append(Parts(tokenize(text), tokenize(code)))
        tokens -= len(join_document(*parts[-1]))
    return parts


@cache
def _between() -> list[int]:
    return tokenize(_BETWEEN)
