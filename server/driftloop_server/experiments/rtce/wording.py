"""Puts RTCE's results into words, for the terminal and the report alike."""

from collections.abc import Iterable, Sequence

from driftloop import messages
from driftloop_server.experiments.wording import counted, temperature_of, thinking_of, words

_MEANINGS = {
    "pass_at_1": "an answer is right",
    "all_four": "an item is right in all four tasks",
    "chained_round_trip": "it decodes its own encoding",
    "chained_when_both_right": "the same, where each direction is right apart",
    "reflection_gain": "what reflection adds to pass_at_1",
}
STATUSES = {
    "passed": "right",
    "wrong_value": "wrong",
    "no_answer": "no answer",
    "truncated": "truncated",
}
_SPLITS = ("codec", "task", "family", "length")


def meaning(name: str) -> str:
    k = name.removeprefix("pass_at_")
    return _MEANINGS.get(name, f"one of {k} answers is right" * k.isdecimal())


def design_of(started: messages.Started, summary: messages.Summary) -> str:
    design = started.inversion
    parts = [counted(summary.task_count, "item"), f"{words(messages.Rule, design.rule)} rule"]
    sampled = temperature_of(started, summary)
    parts.append("greedy" if sampled == "temperature 0" else sampled)
    parts += [counted(design.samples, "sample")] * bool(started.sampling.temperature)
    parts += thinking_of(started, summary)
    parts += ["name hidden"] * design.blind + ["no reasoning"] * design.direct
    if design.rounds:
        way = "reflection steered by the true answer" if design.steered else "blind reflection"
        parts.append(f"{counted(design.rounds, 'round')} of {way}")
    return ", ".join(parts)


def grouped_by(
    breakdowns: Iterable[messages.Breakdown], *names: str, round_: int | None = None
) -> list[messages.Breakdown]:
    """Returns the breakdowns that are split by just these names, in one round or in all."""
    return [
        breakdown
        for breakdown in breakdowns
        if round_ in (None, breakdown.round)
        if all(bool(getattr(breakdown, name)) == (name in names) for name in _SPLITS)
    ]


def by_task(breakdowns: Sequence[messages.Breakdown], *names: str) -> list[messages.Breakdown]:
    """Returns the last round's breakdowns by task, then the chained trip's from the first round."""
    last = max((row.round for row in breakdowns), default=0)
    split = grouped_by(breakdowns, "task", *names)
    return [row for row in split if row.round == last and row.task != "chained"] + [
        row for row in split if row.task == "chained"
    ]


def largest_k(groups: Sequence[messages.Breakdown]) -> int:
    """Returns the largest k for which every group has a pass@k."""
    shared = (name for name in groups[0].metrics if all(name in group.metrics for group in groups))
    return max(int(k) for name in shared if (k := name.removeprefix("pass_at_")).isdecimal())


def not_invertible(count: int, rule: "messages.Rule.ValueType") -> str:
    found = f"One float cannot hold the text of {counted(count, 'arithmetic-coding item')}."
    if rule == messages.RULE_STRICT:
        return f"{found} These were left out."
    return f"{found} These were asked anyway, as published, although no decoder could answer them."
