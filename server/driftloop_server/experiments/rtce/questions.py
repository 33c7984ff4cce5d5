"""Writes the questions. The item comes last, so that all items of a task share a long prefix."""

import hashlib
import inspect
import json
from dataclasses import dataclass
from functools import cache
from string import Template

from driftloop_server.core.backend import Prompt
from driftloop_server.core.reasoning import after_reasoning
from driftloop_server.experiments.rtce.items import FOUR_TASKS, Codec, Item, RtceTask, Rule
from driftloop_server.languages.python.masking import masked_code, masks_for
from driftloop_server.languages.python.module import Module
from driftloop_server.languages.python.syntax import parse, unparse_statements

_TITLES = {
    Codec.RLE: "run-length encoding",
    Codec.LZW: "LZW compression",
    Codec.HUFFMAN: "Huffman coding",
    Codec.AE: "arithmetic coding",
}
_FORMS = {
    Codec.RLE: "a list of [string, integer] pairs",
    Codec.LZW: "a list of integers",
    Codec.HUFFMAN: "a list of integers",
    Codec.AE: 'an exact fraction, as the string "numerator/denominator"',
}
# Several arguments decode alike, so the question must say which of them passes.
_TIES = {
    Codec.RLE: " Take the shortest.",
    Codec.LZW: " From left to right, each integer must stand for as much text as it can.",
    Codec.HUFFMAN: " The padding bits are zeros.",
}
_ASKS = {
    RtceTask.OUTPUT: "Work out what `$name` returns for the text below.",
    RtceTask.INPUT: "Work out what `$name` returns for the arguments below.",
    RtceTask.OUTPUT_INVERTED: (
        "Work out the `$argument` for which `$name` returns the text below.$tie"
    ),
    RtceTask.INPUT_INVERTED: "Work out the `text` for which `$name` returns the `$argument` below.",
}
_INTRODUCTION = "This is the $role of $title.\n\n"
_QUESTION = (
    "```python\n$source\n```\n\n$ask "
    'End with [ANSWER]{"output": VALUE}[/ANSWER], where VALUE is $form in JSON.\n\n'
)
_EARLIER = "$question\n\nAn earlier reply was:\n\n$reply\n\n"
_CRITIQUE = "Check that reply step by step, and say whether it is right. Do not answer yet."
_STEERED = "That reply is wrong. Check it step by step, and say where it fails. Do not answer yet."
_REVISION = "A check of it said:\n\n$critique\n\nNow answer again, the same way if it was right."
_DIRECT_START, _END = '[ANSWER]{"output":', "[/ANSWER]"
_DIRECT_STOP = _END, "}\n"  # a model may leave out the tag, and go on to explain


@dataclass(frozen=True, kw_only=True)
class Questions:
    blind: bool = False
    direct: bool = False
    steered: bool = False

    def question(self, item: Item, task: RtceTask, encoding: str | None = None) -> str:
        """Returns the question's text.

        `encoding` is JSON, and takes the place of the item's own.
        """
        values = {name: as_json(value) for name, value in item.side.items()}
        if task.asks_encoding:
            values["text"] = as_json(item.text)
        else:
            values[_argument(item.codec)] = as_json(item.encoding) if encoding is None else encoding
        given = "\n".join(f"{name} = {value}" for name, value in values.items())
        shown = RtceTask.INPUT if task is RtceTask.CHAINED else task
        return _opening(item.codec, item.rule, shown, self.blind) + given

    def answering(self, question: str) -> Prompt:
        return Prompt(question, _DIRECT_START, _DIRECT_STOP) if self.direct else Prompt(question)

    def criticizing(self, question: str, reply: str) -> Prompt:
        return Prompt(_earlier(question, reply) + (_STEERED if self.steered else _CRITIQUE))

    def revising(self, question: str, reply: str, critique: str) -> Prompt:
        said = Template(_REVISION).substitute(critique=_without_thought(critique))
        return self.answering(_earlier(question, reply) + said)

    def sha256(self, rule: Rule) -> str:
        first = [self.question(Item(c, "banana", rule), task) for c in Codec for task in FOUR_TASKS]
        later = [self.criticizing("", "").message, vars(self.revising("", "", ""))]
        return hashlib.sha256(json.dumps([first, later]).encode()).hexdigest()


def whole_reply(prefill: str, text: str, *, truncated: bool) -> str:
    """Joins the prefill and the text, and closes the answer block.

    A prefilled answer stops at its closing tag or sooner, so it lacks that tag.
    """
    if truncated or not prefill:
        return prefill + text
    return prefill + text.rstrip().removesuffix("}") + "}" + _END


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def shown_source(codec: Codec, function: str, *, blind: bool) -> tuple[str, str]:
    """Returns the source of the function and all that it needs, and the name it is shown under."""
    source = unparse_statements(
        Module(parse(inspect.getsource(codec.module)).body).definitions_for([function])
    )
    if not blind:
        return source, function
    masks = masks_for(source, function)
    return masked_code(source, masks), masks[function]


@cache
def _opening(codec: Codec, rule: Rule, task: RtceTask, blind: bool) -> str:
    encoder = codec.encoder_name(rule)
    source, name = shown_source(codec, encoder if task.shows_encoder else "decode", blind=blind)
    form = "a number" if encoder == "encode_rounded" else _FORMS[codec]
    ask = Template(_ASKS[task]).substitute(
        name=name, argument=_argument(codec), tie=_TIES.get(codec, "")
    )
    return Template(_QUESTION if blind else _INTRODUCTION + _QUESTION).substitute(
        role="encoder" if task.shows_encoder else "decoder",
        title=_TITLES[codec],
        source=source,
        ask=ask,
        form=form if task.asks_encoding else "a string",
    )


@cache
def _argument(codec: Codec) -> str:
    return next(iter(inspect.signature(codec.module.decode).parameters))


def _earlier(question: str, reply: str) -> str:
    return Template(_EARLIER).substitute(question=question, reply=_without_thought(reply))


def _without_thought(reply: str) -> str:
    return after_reasoning(reply).strip()
