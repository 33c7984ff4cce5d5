"""Defines the operations on strings."""

import operator
import re
from typing import Any

from driftloop_server.tasks.graded.operation import (
    NUMBER,
    TEXT,
    Operation,
    accumulating,
    longer_than,
    require,
)


def _of_one(name: str, *definition: Any, **forms: Any) -> Operation:
    return Operation(name, (TEXT,), TEXT, *definition, **forms)


def _by_character(
    name: str, *words: str, item: str = "c", kept: str = "", **rest: Any
) -> Operation:
    """Defines an operation that writes `item` for each character `c` that is `kept`."""
    source = f"filter(lambda c: {kept}, {{a}})" if kept else f"map(lambda c: {item}, {{a}})"
    condition = f" if {kept}" if kept else ""
    return _of_one(
        name,
        *words,
        f"''.join({item} for c in {{a}}{condition})",
        functional=f"''.join({source})",
        loop=accumulating("''", "c in {a}", f"{{r}} += {item}", kept),
        **rest,
    )


def _lower(text: str) -> str:
    """Leaves out strings in which case, or a character that is no letter, might matter."""
    require(text.isalpha() and text.islower())
    return text


# These are also applied to each string of a list.
ON_EACH = (
    _of_one(
        "upper",
        "{a} in upper case",
        "convert {a} to upper case",
        "{a}.upper()",
        str.upper,
        loop=accumulating("''", "c in {a}", "{r} += c.upper()"),
    ),
    _of_one(
        "capitalize",
        "{a} with its first letter in upper case",
        "change the first letter of {a} to upper case",
        "{a}.capitalize()",
        lambda a: _lower(a)[0].upper() + a[1:],
    ),
    _of_one(
        "backwards",
        "{a} written backwards",
        "write {a} backwards",
        "{a}[::-1]",
        lambda a: "".join(reversed(a)),
        functional="''.join(reversed({a}))",
        loop=accumulating("''", "c in {a}", "{r} = c + {r}"),
    ),
    _of_one(
        "initial",
        "the first character of {a}",
        "take the first character of {a}",
        "{a}[0]",
        lambda a: a[:1],
    ),
    _of_one(
        "final",
        "the last character of {a}",
        "take the last character of {a}",
        "{a}[-1]",
        lambda a: a[-1:],
    ),
)
OPERATIONS = (
    *ON_EACH,
    _of_one(
        "prefix",
        "the first {k} characters of {a}",
        "take the first {k} characters of {a}",
        "{a}[:{k}]",
        lambda a, k: longer_than(k - 1, a)[:k],
        range(2, 5),
    ),
    _of_one(
        "suffix",
        "the last {k} characters of {a}",
        "take the last {k} characters of {a}",
        "{a}[-{k}:]",
        lambda a, k: longer_than(k - 1, a)[len(a) - k :],
        range(2, 5),
    ),
    _of_one(
        "drop_initial",
        "{a} without its first character",
        "remove the first character from {a}",
        "{a}[1:]",
        lambda a: a.removeprefix(a[0]),
    ),
    _of_one(
        "drop_final",
        "{a} without its last character",
        "remove the last character from {a}",
        "{a}[:-1]",
        lambda a: a.removesuffix(a[-1]),
    ),
    _of_one(
        "append_text",
        "{a} followed directly by {k!r}",
        "add {k!r} to the end of {a}",
        "{a} + {k!r}",
        operator.concat,
        (
            "!",
            "?",
            "s",
            "y",
            "ed",
            "er",
            "ing",
            "ly",
            "ish",
            "ful",
            "less",
            ".txt",
            ".com",
            "_id",
            "-1",
            "2",
        ),
    ),
    _of_one(
        "prepend_text",
        "{a} with {k!r} directly in front",
        "add {k!r} to the start of {a}",
        "{k!r} + {a}",
        lambda a, k: f"{k}{a}",
        ("#", "@", "$", "-", "un", "re", "pre", "sub", "non", "out", "over", "my_", "new_", "x"),
    ),
    _of_one(
        "repeat",
        "{a} written {k} times with nothing between",
        "write {a} {k} times in a row, with nothing between",
        "{a} * {k}",
        lambda a, k: "".join([a] * k),
        range(2, 5),
        loop=accumulating("''", "i in range({k})", "{r} += {a}"),
    ),
    _of_one(
        "surround",
        "{a} with one {k!r} on each side",
        "put one {k!r} on each side of {a}",
        "{k!r} + {a} + {k!r}",
        lambda a, k: a.join([k, k]),
        "*_|/=~",
    ),
    _of_one(
        "alternate",
        "every other character of {a}, starting with the first",
        "take every other character of {a}, starting with the first",
        "{a}[::2]",
        lambda a: re.sub("(.).", r"\1", a),
        loop=accumulating("''", "i in range(0, len({a}), 2)", "{r} += {a}[i]"),
    ),
    _of_one(
        "alphabetize",
        "the letters of {a} in alphabetical order, as one string",
        "sort the letters of {a} alphabetically, into one string",
        "''.join(sorted({a}))",
        lambda a: bytes(sorted(_lower(a).encode())).decode(),
    ),
    _by_character(
        "drop_letter",
        "{a} without any lowercase {k!r}",
        "remove every lowercase {k!r} from {a}",
        kept="c != {k!r}",
        apply=lambda a, k: a.replace(k, ""),
        parameters="aeor",
    ),
    _by_character(
        "drop_vowels",
        "{a} without the letters a, e, i, o and u",
        "remove the letters a, e, i, o and u from {a}",
        kept="c not in 'aeiou'",
        apply=lambda a: re.sub("[aeiou]", "", _lower(a)),
    ),
    _by_character(
        "hide_letter",
        "{a} with each lowercase {k!r} changed to '*'",
        "change each lowercase {k!r} in {a} to '*'",
        item="'*' if c == {k!r} else c",
        apply=lambda a, k: a.replace(k, "*"),
        parameters="aeor",
    ),
    _by_character(
        "stutter",
        "{a} with each character written twice",
        "write each character of {a} twice in a row",
        item="c + c",
        apply=lambda a: re.sub(".", r"\g<0>\g<0>", a),
    ),
    Operation(
        "length",
        (TEXT,),
        NUMBER,
        "the number of characters in {a}",
        "count the characters in {a}",
        "len({a})",
        len,
        loop=accumulating("0", "c in {a}", "{r} += 1"),
    ),
    Operation(
        "distinct_characters",
        (TEXT,),
        NUMBER,
        "the number of different letters in {a}",
        "count the different letters in {a}",
        "len({{c for c in {a}}})",
        lambda a: len(dict.fromkeys(_lower(a))),
        functional="len(set({a}))",
        loop=accumulating("0", "i, c in enumerate({a})", "{r} += 1", "c not in {a}[:i]"),
    ),
    Operation(
        "concatenate",
        (TEXT, TEXT),
        TEXT,
        "{a} followed directly by {b}",
        "add {b} to the end of {a}",
        "{a} + {b}",
        operator.concat,
    ),
    Operation(
        "join_two",
        (TEXT, TEXT),
        TEXT,
        "{a} and then {b}, joined by {k!r}",
        "join {a} and {b}, in that order, with {k!r} between them",
        "{a} + {k!r} + {b}",
        lambda a, b, k: k.join([a, b]),
        "-_ /:.+",
    ),
    Operation(
        "append_number",
        (TEXT, NUMBER),
        TEXT,
        "{a} followed directly by {b} in decimal",
        "write {b} in decimal at the end of {a}",
        "{a} + str({b})",
        lambda a, b: f"{a}{b}",
    ),
)
