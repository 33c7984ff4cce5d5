"""Finds the value that a reply gives for a call, without knowing the right one.

A reply that reasons aloud holds other values too. Taking one of those would make a right answer
wrong unseen, so where the reply is ambiguous it has no answer, which the verdict watches for.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from driftloop_sandbox import Value
from driftloop_server.core.fences import split_blocks
from driftloop_server.core.language import Language
from driftloop_server.core.task import DEFAULT_LANGUAGE

Read = Callable[[str], Value | None]

_LONGEST_READ, _LONGEST_VALUE = 4000, 400  # characters, at each end of a reply and in a sentence
_MOST_TRIED = 30  # statements in a reply, and places at which a value may end
_ENCLOSED = re.compile(
    r"(?is)\[ANSWER\](.*?)\[/ANSWER\]|<answer>(.*?)</answer>|\\boxed\{([^\n]*)\}"
    r"|<\|begin_of_box\|>(.*?)<\|end_of_box\|>"
)
_ANSWER = re.compile(r"(?im)\banswer\b\**(?: is| would be| ?[:=]|$)")
_RETURNS = r"\b(?:returns?|returned|outputs|evaluates to)\b"
_RESULT = r"\b(?:result|output|return value|value returned)\b\**"
_IS = r"(?: is| will be| would be| ?[:=])"
_OF_THE_FUNCTION = re.compile(
    rf"(?i)(?:\b(?:the|this) (?:function|call)\b|\0)(?:(?!helper|\. )[^\n]){{0,200}}?{_RETURNS}"
    rf"|\b(?:final|overall) {_RESULT}{_IS}|{_RESULT} of `?\0`?{_IS}"
    r"|\0\)?`?(?: *(?:#|==?>?|->|\u2192|is\b|gives\b|yields\b|equals\b))+"
)
_OF_ANYTHING = re.compile(rf"(?i){_RETURNS}|{_RESULT}{_IS}")
_AT_THE_END = re.compile(r"(?i)=|->|\u2192|[:#]|\b(?:is|be|gives|yields|equals|get)\b")
_FILLER = re.compile(
    r"(?i)(?:[\s:]|\*\*(?=[\s:])|```\w*\n|\\[\[(]|(?:the|an?) (?:\w+ )?"
    r"(?:value|list|string|integer|number|tuple|dict\w*)\b)*"
)
_END_OF_A_VALUE = re.compile(r"(?m)[.,;!](?=\s|$)| (?:\(|#|(?:because|since|as|which|for)\b)|$")
_CONDITION = re.compile(r"(?i),? (?:if|when|unless|otherwise|and then|then)\b")
_MARKED_UP = re.compile(r"`+[^`]+`+|\*\*.+?\*\*")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")
_LATEX = re.compile(r"\\text(?:tt)?\{([^{}]*)\}|\\left|\\right|\\[()\[\] ,;]|\\(?=[{}_])")
# The patterns above are in Python's words, into which these turn those of other languages.
_CONTAINER = re.compile(
    r"(?i)\b(?:the|an?) (?:\w+ )?(?:array|vector|object|map|set)(?= [`*]*[\[{])"
)
_COMMENT_ON_THE_CALL = re.compile(r"\0\)?;? *(?://|===)")
_PLAIN = str.maketrans("\u2212\u201c\u201d\u2018\u2019\u202f\u00a0", "-\"\"''  ")


def read_answer_value(reply: str, call: str, language: Language) -> Value | None:
    """Returns the value that the reply gives for the call, or None if it gives none or several."""

    def read(part: str) -> Value | None:
        return _first(map(language.read_literal, _undecorated(part)))

    if len(reply := reply.strip()) > 2 * _LONGEST_READ:
        reply = f"{reply[:_LONGEST_READ]}?\n?{reply[-_LONGEST_READ:]}"
    if whole := read(reply):
        return whole
    # The call has values of its own, so one character stands in for it.
    reply = re.sub(" ?".join(map(re.escape, call.replace(" ", ""))), "\0", reply)
    if language.name != DEFAULT_LANGUAGE:
        reply = _COMMENT_ON_THE_CALL.sub("\0 #", _CONTAINER.sub("the list", reply))
    enclosed = [next(filter(None, found.groups()), "") for found in _ENCLOSED.finditer(reply)]
    if enclosed:
        return read(enclosed[-1]) or _at_the_end(enclosed[-1], read)
    if named := _stated(_ANSWER, reply, read):
        return named[-1]
    return _unmarked(reply, read)


def _unmarked(reply: str, read: Read) -> Value | None:
    """Reads a value that stands alone at either end, or that the reply says is returned."""
    parts = [
        part
        for block in split_blocks(reply)
        for part in (
            block.text.split("\n") if block.tag is None or "\0" in block.text else [block.text]
        )
        if part.strip()
    ]
    if not parts:
        return None
    last = read(parts[-1])
    # At a prompt, the answer is on the line after the call.
    first = read(parts[1] if parts[1:] and parts[0].strip("> ") == "\0" else parts[0])
    if stated := _stated(_OF_THE_FUNCTION, reply, read):
        return _agreed([stated[-1], last])
    vague = _stated(_OF_ANYTHING, reply, read)
    closing = _first(_stated(_OF_ANYTHING, parts[-1], read)[::-1])
    if first:
        return _agreed([first, last or closing])
    if last:
        return _agreed([last, vague[-1] if vague else None])
    if closing or vague:
        return closing or _agreed(vague)
    alone = [*filter(None, map(read, parts[-_MOST_TRIED:]))]
    return _agreed([*alone, _at_the_end(parts[-1], read)])


def _stated(lead_in: re.Pattern[str], reply: str, read: Read) -> list[Value]:
    """Returns the values that follow the words that introduce one, such as "returns"."""
    ends = [found.end() for found in lead_in.finditer(reply)][-_MOST_TRIED:]
    return [value for end in ends if (value := _leading(reply[end : end + _LONGEST_VALUE], read))]


def _leading(text: str, read: Read) -> Value | None:
    """Returns the value with which the text begins, unless it is returned only on a condition."""
    filler = _FILLER.match(text)
    line = text[filler.end() if filler else 0 :].partition("\n")[0]
    marked = _MARKED_UP.match(line)
    ends = [marked.end()] if marked else [found.start() for found in _END_OF_A_VALUE.finditer(line)]
    for end in ends[:_MOST_TRIED]:
        if value := read(line[:end]) or read(line[:end].rpartition(" = ")[2]):
            return None if _CONDITION.match(line, end) else value
    return None


def _at_the_end(line: str, read: Read) -> Value | None:
    lead_ins = [*_AT_THE_END.finditer(line)][-_MOST_TRIED:]
    return _first(read(line[found.end() :]) for found in reversed(lead_ins))


def _agreed(values: Iterable[Value | None]) -> Value | None:
    given = [*filter(None, values)]
    return _first(given) if all(value.matches(given[0], None) for value in given) else None


def _first(values: Iterable[Value | None]) -> Value | None:
    return next(filter(None, values), None)


def _undecorated(part: str) -> Iterator[str]:
    """Yields the part without a full stop, which would make a float of it, and without markup."""
    bare = part.strip().removesuffix(".")
    plain = _LATEX.sub(r"\1", bare).translate(_PLAIN).strip()
    for text in (
        bare,
        *(each.strip("`*$> ").removesuffix(".").strip("`*$ ") for each in (bare, plain)),
    ):
        yield text.replace(",", "") if _THOUSANDS.fullmatch(text) else text
