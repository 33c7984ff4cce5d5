"""Defines the operations on lists of strings."""

from driftloop_server.tasks.graded.operation import (
    LIST,
    TEXT,
    WORDS,
    Operation,
    accumulating,
    collecting,
    require,
)
from driftloop_server.tasks.graded.operations import conditions, each, strings


def _longest(words: list[str]) -> str:
    *shorter, longest = sorted(words, key=len)
    require(all(len(word) < len(longest) for word in shorter))
    return longest


def _alphabetical(words: list[str]) -> list[str]:
    require(all(word.isalpha() and word.islower() for word in words))
    return sorted(words, key=str.encode)


OPERATIONS = (
    *map(each.mapped, strings.ON_EACH),
    *map(each.filtered, conditions.ON_STRINGS),
    *map(each.counted, conditions.ON_STRINGS),
    Operation(
        "sort_strings",
        (WORDS,),
        WORDS,
        "{a} in alphabetical order",
        "sort {a} alphabetically",
        "sorted({a})",
        _alphabetical,
        loop="{r} = list({a})\n{r}.sort()",
    ),
    Operation(
        "lengths",
        (WORDS,),
        LIST,
        "the list of the lengths of the strings in {a}",
        "replace each string in {a} with its length",
        "[len(v) for v in {a}]",
        lambda a: [*map(str.__len__, a)],
        functional="list(map(len, {a}))",
        loop=collecting("len(v)", "v in {a}"),
    ),
    Operation(
        "join",
        (WORDS,),
        TEXT,
        "the strings of {a} joined by {k!r}",
        "join the strings of {a} with {k!r} between them",
        "{k!r}.join({a})",
        lambda a, k: "".join(k + v for v in a)[1:],
        " -,/",
        functional="reduce(lambda s, v: s + {k!r} + v, {a})",
        loop=accumulating("{a}[0]", "v in {a}[1:]", "{r} += {k!r} + v"),
    ),
    Operation(
        "longest",
        (WORDS,),
        TEXT,
        "the longest string in {a}",
        "find the longest string in {a}",
        "max({a}, key=len)",
        _longest,
        functional="reduce(lambda s, v: v if len(v) > len(s) else s, {a})",
        loop=accumulating("''", "v in {a}", "{r} = v", "len(v) > len({r})"),
    ),
    Operation(
        "append_string",
        (WORDS, TEXT),
        WORDS,
        "{a} with {b} as a further, last item",
        "append {b} to the end of {a}",
        "{a} + [{b}]",
        lambda a, b: [*a, b],
        loop="{r} = list({a})\n{r}.append({b})",
    ),
)
