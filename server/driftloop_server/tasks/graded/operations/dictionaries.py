"""Defines the operations on dictionaries from strings to integers. None depends on their order."""

from collections import Counter

from driftloop_server.tasks.graded.operation import (
    DICTIONARY,
    LIST,
    NUMBER,
    TEXT,
    WORDS,
    Operation,
    accumulating,
    require,
    without_ties,
)

_ITEMS = "key, v in {a}.items()"


def _merged(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    total = Counter(first)
    total.update(second)
    return dict(total)


def _keys(counts: dict[str, int]) -> list[str]:
    require(all(key.isalpha() and key.islower() for key in counts))
    return [key for key, _ in sorted(counts.items())]


OPERATIONS = (
    Operation(
        "tally",
        (TEXT,),
        DICTIONARY,
        "a dictionary from each character of {a} to how often it occurs there",
        "build a dictionary from each character of {a} to how often it occurs there",
        "{{c: {a}.count(c) for c in {a}}}",
        lambda a: dict(Counter(a)),
        functional="dict(map(lambda c: (c, {a}.count(c)), {a}))",
        loop=accumulating("{{}}", "c in {a}", "{r}[c] = {r}.get(c, 0) + 1"),
    ),
    Operation(
        "length_table",
        (WORDS,),
        DICTIONARY,
        "a dictionary from each string of {a} to its length",
        "build a dictionary from each string of {a} to its length",
        "{{v: len(v) for v in {a}}}",
        lambda a: dict(zip(a, map(len, a), strict=True)),
        functional="dict(zip({a}, map(len, {a})))",
        loop=accumulating("{{}}", "v in {a}", "{r}[v] = len(v)"),
    ),
    Operation(
        "sorted_keys",
        (DICTIONARY,),
        WORDS,
        "the list of the keys of {a} in alphabetical order",
        "list the keys of {a} in alphabetical order",
        "sorted({a})",
        _keys,
        loop=accumulating("[]", "key in {a}", "{r}.append(key)") + "\n{r}.sort()",
    ),
    Operation(
        "sorted_values",
        (DICTIONARY,),
        LIST,
        "the list of the values of {a} from smallest to largest",
        "list the values of {a} from smallest to largest",
        "sorted({a}.values())",
        lambda a: sorted(a[key] for key in a),
        functional="sorted(map({a}.get, {a}))",
        loop=accumulating("[]", "key in {a}", "{r}.append({a}[key])") + "\n{r}.sort()",
    ),
    Operation(
        "value_total",
        (DICTIONARY,),
        NUMBER,
        "the sum of the values of {a}",
        "add up the values of {a}",
        "sum({a}.values())",
        lambda a: Counter(a).total(),
        functional="sum(map({a}.get, {a}))",
        loop=accumulating("0", "key in {a}", "{r} += {a}[key]"),
    ),
    Operation(
        "top_key",
        (DICTIONARY,),
        TEXT,
        "the key with the largest value in {a}",
        "find the key with the largest value in {a}",
        "max({a}, key={a}.get)",
        lambda a: without_ties(a, a.get)[-1],
        loop=accumulating("None", _ITEMS, "{r} = key", "{r} is None or v > {a}[{r}]"),
    ),
    Operation(
        "keys_by_value",
        (DICTIONARY,),
        WORDS,
        "the list of the keys of {a}, from that of the smallest value to that of the largest",
        "list the keys of {a}, from that of the smallest value to that of the largest",
        "[key for v, key in sorted((v, key) for key, v in {a}.items())]",
        lambda a: without_ties(a, a.get),
        functional="sorted({a}, key={a}.get)",
        loop="{r} = list({a})\n{r}.sort(key={a}.get)",
    ),
    Operation(
        "raise_values",
        (DICTIONARY,),
        DICTIONARY,
        "{a} with {k} added to each value",
        "add {k} to each value in {a}",
        "{{key: v + {k} for key, v in {a}.items()}}",
        lambda a, k: {key: a[key] + k for key in a},
        range(1, 10),
        functional="dict(map(lambda key: (key, {a}[key] + {k}), {a}))",
        loop=accumulating("{{}}", _ITEMS, "{r}[key] = v + {k}"),
    ),
    Operation(
        "keep_entries",
        (DICTIONARY,),
        DICTIONARY,
        "{a} with only the entries whose value is greater than {k}",
        "keep only the entries of {a} whose value is greater than {k}",
        "{{key: v for key, v in {a}.items() if v > {k}}}",
        lambda a, k: {key: a[key] for key in a if k < a[key]},
        range(2, 12),
        functional="dict(filter(lambda p: p[1] > {k}, {a}.items()))",
        loop=accumulating("{{}}", _ITEMS, "{r}[key] = v", "v > {k}"),
    ),
    Operation(
        "store",
        (DICTIONARY, NUMBER),
        DICTIONARY,
        "{a} with the key {k!r} set to {b}",
        "set the key {k!r} of {a} to {b}",
        "{{**{a}, {k!r}: {b}}}",
        lambda a, b, k: a | {k: b},
        ("total", "top", "sum"),
        loop="{r} = dict({a})\n{r}[{k!r}] = {b}",
    ),
    Operation(
        "merge",
        (DICTIONARY, DICTIONARY),
        DICTIONARY,
        "{a} merged with {b}, where a key of both gets the sum of its values",
        "merge {a} with {b}, giving a key of both the sum of its values",
        "{{key: {a}.get(key, 0) + {b}.get(key, 0) for key in [*{a}, *{b}]}}",
        _merged,
        functional="reduce(lambda s, key: {{**s, key: s.get(key, 0) + {b}[key]}}, {b}, {a})",
        loop=accumulating("dict({a})", "key, v in {b}.items()", "{r}[key] = {r}.get(key, 0) + v"),
    ),
)
