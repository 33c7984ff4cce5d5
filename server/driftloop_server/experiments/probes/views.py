"""Writes one function in six ways. Linear probes learn from two, and are tested on the others."""

from collections.abc import Sequence
from enum import StrEnum
from operator import itemgetter

from driftloop_server.languages.python.variables import with_variables_masked
from driftloop_server.tasks.generator.pipelines import (
    AGGREGATES,
    Stage,
    chain_expressions,
    describe_pipeline,
    write_pipeline,
)


class View(StrEnum):
    TEXT = "text"
    CODE = "code"
    OTHER_TEXT = "other_text"
    OTHER_CODE = "other_code"
    PARAPHRASE = "paraphrase"
    RENAMED = "renamed"


def _filtered(condition: str) -> str:
    return f"list(filter(lambda n: {condition}, numbers))"


def _mapped(expression: str) -> str:
    return f"list(map(lambda n: {expression}, numbers))"


# For each operation, a second way to write it in code and a third to say it.
OTHER_WAYS = {
    "keep_even": (_filtered("not n % 2"), "throw away the odd entries"),
    "keep_odd": (_filtered("n % 2"), "throw away the even entries"),
    "keep_multiple": (_filtered("not n % {k}"), "retain just the multiples of {k}"),
    "keep_above": (_filtered("{k} < n"), "retain just the entries that exceed {k}"),
    "keep_up_to": (_filtered("{k} >= n"), "throw away the entries that exceed {k}"),
    "each_square": (_mapped("n ** 2"), "raise all entries to the second power"),
    "each_absolute": ("list(map(abs, numbers))", "turn all entries into their magnitudes"),
    "each_negate": (_mapped("0 - n"), "turn all entries into their opposites"),
    "each_add": (_mapped("{k} + n"), "make all entries {k} larger"),
    "each_subtract": (_mapped("-{k} + n"), "make all entries {k} smaller"),
    "each_multiply": (_mapped("{k} * n"), "turn all entries into {k} times themselves"),
    "ascending": ("sorted(numbers, key=lambda n: n)", "arrange the entries with the lowest first"),
    "descending": (
        "sorted(numbers, key=lambda n: -n)",
        "arrange the entries with the highest first",
    ),
    "reverse": ("list(reversed(numbers))", "write the entries out backwards"),
    "unique": (
        "sorted(set(numbers), key=numbers.index)",
        "let each entry occur once, where it was seen earliest",
    ),
    "collapse": (
        "[b for a, b in zip([None] + numbers, numbers) if a != b]",
        "merge adjacent identical entries",
    ),
    "take": (
        "[n for i, n in enumerate(numbers) if i < {k}]",
        "retain no more than the {k} leading entries",
    ),
    "skip": (
        "[n for i, n in enumerate(numbers) if i >= {k}]",
        "throw away the {k} leading entries",
    ),
    "running_total": (
        "[sum(numbers[:end]) for end in range(1, len(numbers) + 1)]",
        "form the cumulative sums",
    ),
    "total": ("sum(n for n in numbers)", "give back all entries added together"),
    "size": ("sum(1 for _ in numbers)", "give back its length"),
    "largest": (
        "sorted(numbers)[-1]",
        "give back the highest entry",
    ),
    "smallest": (
        "sorted(numbers)[0]",
        "give back the lowest entry",
    ),
}


def write_views(stages: Sequence[Stage]) -> dict[View, str]:
    others = [
        [way.format(k=stage.k) for way in OTHER_WAYS[stage.operation.name]] for stage in stages
    ]
    other_code = chain_expressions([expression for expression, _ in others])
    steps = [words for _, words in others]
    if stages[-1].operation not in AGGREGATES:
        steps.append("give back what results")
    return {
        View.TEXT: describe_pipeline(stages, itemgetter(0)),
        View.CODE: write_pipeline(stages),
        View.OTHER_TEXT: describe_pipeline(stages, itemgetter(1)),
        View.OTHER_CODE: other_code,
        View.PARAPHRASE: f"Starting with whole numbers, {', and then '.join(steps)}.",
        View.RENAMED: with_variables_masked(other_code, "process"),
    }
