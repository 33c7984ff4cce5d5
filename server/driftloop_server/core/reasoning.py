"""Separates a model's answer from the reasoning before it, and from what follows its end."""

import re
from dataclasses import replace

from driftloop_server.core.backend import Reply
from driftloop_server.core.language import Unusable, UnusableReplyError

# Each family of models opens and closes its reasoning in its own way. These serve where there is no
# chat template to learn from, as for an endpoint or a file of samples.
MARKERS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
    "assistantanalysis": "assistantfinal",  # the same, from a server that drops control tokens
    "<|channel>thought": "<channel|>",
    "<mm:think>": "</mm:think>",
    "Here are my reasoning steps:": "[BEGIN FINAL RESPONSE]",
}
# This is written for a model whose reasoning is closed at its limit, before the closing marker.
LAST_THOUGHT = "\n\nI have no time to think further, so I will answer now."
_OPENINGS = tuple(map(str.lower, MARKERS))
_ANY_CLOSING = "|".join(map(re.escape, MARKERS.values()))
# A closing marker in quotes is a string in a program or an answer, and ends no reasoning.
_CLOSING = re.compile(
    rf"""(?<![^\s(\[{{,=:])(?P<quote>['"])(?:{_ANY_CLOSING})(?P=quote)|{_ANY_CLOSING}"""
)
# Tuned models make up tags of their own. Such a tag counts only where it begins the reply.
_THOUGHT_NAME = (
    r"(?:\w{1,20}[:_-])?"
    r"(?:think(?:ing)?|thoughts?|reason(?:ing)?|reflection|scratch_?pad|analysis|plan(?:ning)?)"
    r"(?:[_-]\w{1,20})?"
)
_OPENS_THOUGHT = re.compile(rf"\s*<({_THOUGHT_NAME})>", re.IGNORECASE)
_ANSWER_NAME = r"(?:final[_-]?)?(?:answer|output|response|solution|result|explanation)|final"
_WRAPPER_START = re.compile(rf"\s*<({_ANSWER_NAME})>", re.IGNORECASE)
_WRAPPER_END = re.compile(rf"</({_ANSWER_NAME})>\s*\Z", re.IGNORECASE)
# After other text, `<result>` and its like may well be an example of what a function prints.
_ANSWER_BLOCK = re.compile(r"(?ims)^<((?:final_)?answer|solution)>\n(.*)^</\1>\s*\Z")
_MOST_THOUGHTS = 16
_MARKUP = re.compile(
    "|".join(map(re.escape, [*MARKERS, *MARKERS.values()]))
    + rf"|<\|(message|end)\|>|<\|start\|>assistant|</?{_THOUGHT_NAME}>",
    re.IGNORECASE,
)
_OPENS_ANSWER = re.compile(
    r"\s*(<\|(START_RESPONSE|START_TEXT|begin_of_solution|begin_of_text|endoftext)\|>|<s>|<bos>)"
)
# What a server lets through if it does not know that a model's text ends there.
_END = re.compile(
    r"<\|(endoftext|end_of_text|im_end|eot_id|end|EOT|return|END_RESPONSE|end_of_solution"
    r"|END_TEXT|file_sep|file_separator|fim_\w+)\|>"
    r"|</s>|<(eos|pad|EOT|end_of_turn|file_sep)>|<\uff5cend\u2581of\u2581sentence\uff5c>"
    r"|\[END FINAL RESPONSE\]"
    # A base model goes on to invent the next turn.
    r"|(?<=\S)\s{0,9}\n(### Instruction|User:|Human:|\[INST\]|<\|im_start\|>user|<\|user\|>)"
)


def starts_with_reasoning(reply: str) -> bool:
    if reply.lstrip().lower().startswith(_OPENINGS):
        return True
    # A description may begin by naming such a tag, so an unclosed one must have a line to itself.
    opening = _OPENS_THOUGHT.match(reply)
    return bool(opening and reply.startswith("\n", opening.end()))


def after_reasoning(reply: str) -> str:
    """Returns what follows the last closing marker, since some templates hold the opening one."""
    ends = (found.end() for found in _CLOSING.finditer(reply) if not found["quote"])
    answer = reply[max(ends, default=0) :]
    for _ in range(_MOST_THOUGHTS):
        opening = _OPENS_THOUGHT.match(answer)
        if not opening:
            break
        closing = re.search(f"</{opening[1]}>", answer, re.IGNORECASE)
        if not closing:
            break
        answer = answer[closing.end() :]
    return answer


def ends_in_reasoning(reply: str) -> bool:
    return starts_with_reasoning(after_reasoning(reply))


def with_reasoning_apart(reply: Reply, *, is_thinking: bool) -> Reply:
    """Moves reasoning that a model elsewhere left in its text to the reply's own field.

    `is_thinking` says that the model is known to think, so that a reply which is cut off before
    any marker is all reasoning. If the endpoint did not count the reasoning's tokens, they are
    estimated from its share of the characters.
    """
    text = reply.text
    answer = after_reasoning(text)
    is_unmarked = is_thinking and reply.truncated and answer == text and not reply.has_reasoning
    if is_unmarked or starts_with_reasoning(answer):
        reply = replace(reply, truncated=True)
        answer = ""
    marked = text[: len(text) - len(answer)]
    reasoning = "\n".join(filter(None, [reply.reasoning, _MARKUP.sub("", marked)])).strip()
    moved = 0
    if reasoning and not reply.reasoning_tokens:
        moved = round(reply.tokens * len(reasoning) / (len(reasoning) + len(answer)))
    own_reasoning = reasoning.removesuffix(LAST_THOUGHT.strip())
    return replace(
        reply,
        text=answer.lstrip("\n") if marked else answer,
        tokens=reply.tokens - moved,
        reasoning=own_reasoning.rstrip(),
        reasoning_closed=reply.reasoning_closed or own_reasoning != reasoning,
        reasoning_tokens=reply.reasoning_tokens + moved,
    )


def extract_answer(reply: str) -> str:
    """Returns the answer alone. It raises UnusableReplyError if the reasoning never ends."""
    if ends_in_reasoning(reply):
        raise UnusableReplyError(Unusable.TRUNCATED, "the reply ends inside its reasoning")
    answer = after_reasoning(reply)
    if opening := _OPENS_ANSWER.match(answer):
        answer = answer[opening.end() :]
    return _unwrapped(_before_the_end(answer))


def _unwrapped(answer: str) -> str:
    """Takes off tags such as `<answer>` around the answer, with any musing that comes before them.

    Either tag may be missing: a template may hold the first, and a limit may cut off the second.
    """
    if start := _WRAPPER_START.match(answer):
        closings = re.finditer(f"</{start[1]}>", answer, re.IGNORECASE)
        last = max((each.start() for each in closings), default=len(answer))
        return answer[start.end() : last].lstrip("\n")
    end = _WRAPPER_END.search(answer)
    if end and (block := _ANSWER_BLOCK.search(answer)):
        return block[2]
    if end and f"<{end[1].lower()}>" not in answer.lower():
        return answer[: end.start()]
    return answer


def _before_the_end(answer: str) -> str:
    for end in _END.finditer(answer):
        line = answer[max(0, end.start() - 200) : end.start()].rpartition("\n")[2]
        # A program may hold such a marker in a string, and a description may quote one.
        is_quoted = line.endswith(("'", "`")) and answer.startswith(line[-1], end.end())
        if not (is_quoted or line.count('"') % 2):
            return answer[: end.start()]
    return answer
