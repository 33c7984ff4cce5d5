"""Splits a reply into prose and fenced blocks, as models write them and not as Markdown asks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# A fence may follow a list's bullet, and have a title after its tag.
_FENCE = re.compile(r"([ \t]*+(?:[-*] +|\d+[.)] +)?)(`{3,}+|~{3,}+)[ \t]*+\{?\.?([\w+#-]*+)[^`]*")
_FENCE_AFTER_PROSE = re.compile(r"(.*[:.]) *```(\w+)")
# These stand in place of fences, each on a line of its own.
_OPENING_MARKER = re.compile(r"(?i)\[(BEGIN|PYTHON|CODE|ANSWER)\]|(<pre>)?<(code|answer|solution)>")
_CLOSING_MARKER = re.compile(
    r"(?i)\[(DONE|/PYTHON|/CODE|/ANSWER)\]|</(code|answer|solution)>(</pre>)?"
)
_MARKER_AFTER_CODE = re.compile(r"(?m)(?<=[\w)\]\"'])(?<!\breturn)(?<!\bin) (?=\[DONE\] *$)")
_CODE_AFTER_FENCE = re.compile(
    r"^( *```(?:[\w+#]++ )?) *+(?=(def|class|import|from|function|const) \w)", re.MULTILINE
)


@dataclass(frozen=True)
class Block:
    """A block is fenced text with its tag in lower case, or prose, whose tag is None."""

    tag: str | None
    text: str
    closed: bool = True


def has_markers(text: str) -> bool:
    """Says whether a line such as `[BEGIN]` stands in for a fence. It may pass for code."""
    lines = map(str.strip, _MARKER_AFTER_CODE.sub("\n", text).split("\n"))
    return any(_OPENING_MARKER.fullmatch(line) or _CLOSING_MARKER.fullmatch(line) for line in lines)


def split_blocks(text: str, long_quotes: Sequence[str] = ()) -> list[Block]:
    """Returns prose and fenced blocks in turn, starting with prose, which may be empty.

    No fence counts between two of the same `long_quotes`, which enclose a string of many lines.
    A fence with a tag always opens a block, so one that was left open, or is nested, loses nothing.
    """
    quotes = re.compile("|".join(map(re.escape, long_quotes)) or "(?!)")
    blocks: list[Block] = []
    lines: list[str] = []
    tag: str | None = None
    fence = ""
    margin = 0
    quote = ""

    def turn_to(next_tag: str | None, *, closed: bool = True) -> None:
        nonlocal tag, quote
        blocks.append(Block(tag, "\n".join(lines), closed))
        if tag is not None and next_tag is not None:
            blocks.append(Block(None, ""))
        tag = next_tag
        quote = ""
        lines.clear()

    for line in _tidied(text).split("\n"):
        bare = line.strip()
        opening = None if quote else _FENCE.fullmatch(line.rstrip())
        if opening and (tag is None or opening[3]):
            turn_to(opening[3].lower())
            fence = opening[2]
            margin = len(opening[1])
        elif tag is None and (inline := _FENCE_AFTER_PROSE.fullmatch(bare)):
            lines.append(inline[1])
            turn_to(inline[2].lower())
            fence = "```"
            margin = 0
        elif not quote and _OPENING_MARKER.fullmatch(bare):
            if tag is None:
                turn_to("")
                fence = "```"
                margin = 0
        elif not quote and _CLOSING_MARKER.fullmatch(bare):
            if tag is not None:
                turn_to(None)
            if bare == "[DONE]":  # what follows is a base model inventing another task
                break
        elif tag is None:
            lines.append(line)
        else:
            for found in quotes.findall(line):
                if not quote:
                    quote = found
                elif found == quote:
                    quote = ""
            indent = len(line) - len(line.lstrip())
            line = line[min(margin, indent) :]
            if not quote and bare.endswith(fence):
                lines.append(line.rstrip().rstrip(fence[0]))
                turn_to(None)
            else:
                lines.append(line)
    turn_to(None, closed=False)
    return blocks


def _tidied(text: str) -> str:
    """Undoes what Markdown did to code, and puts each fence and marker on a line of its own."""
    if re.search(r"^> ?```", text, re.MULTILINE):
        text = re.sub(r"^>(?!>) ?", "", text, flags=re.MULTILINE)
    if re.search(r"\bdef \w+\\_", text):
        text = text.replace(r"\_", "_")
    text = re.sub(r"^[ \xa0]+", lambda margin: " " * len(margin[0]), text, flags=re.MULTILINE)
    return _MARKER_AFTER_CODE.sub("\n", _CODE_AFTER_FENCE.sub("\\1\n", text))
