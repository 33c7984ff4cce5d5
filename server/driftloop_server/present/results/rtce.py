"""Builds the blocks of an RTCE run, and of answers that were judged without a model."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from driftloop import messages
from driftloop_server.core.words import counted
from driftloop_server.present.document import (
    Answer,
    Blocks,
    Caution,
    Cell,
    Column,
    Document,
    Failure,
    Paragraph,
    Table,
)
from driftloop_server.present.results import general
from driftloop_server.present.words import (
    cycles_shown,
    describe_sampling,
    describe_temperature,
    describe_thinking,
    enum_words,
    interval,
    pass_at_k,
)
from driftloop_server.runs.ids import TrialId
from driftloop_server.runs.run import RunRecord

Breakdowns = Sequence[messages.Breakdown]
# For each group's name, its breakdown in each run that has it, by the run's index.
Groups = dict[str, dict[int, messages.Breakdown]]

_MEANINGS = {
    "pass_at_1": "an answer is right",
    "all_four": "an item is right in all four tasks",
    "chained_round_trip": "it decodes its own encoding",
    "chained_when_both_right": "the same, where each direction is right apart",
    "reflection_gain": "what reflection adds to pass_at_1",
}
_STATUSES = {
    "passed": "right",
    "wrong_value": "wrong",
    "no_answer": "no answer",
    "truncated": "truncated",
}


def design(run: RunRecord) -> str:
    started, asked = run.started, run.started.inversion
    temperature = describe_temperature(started, run.summary)
    parts = [
        counted(run.summary.task_count, "item"),
        f"{enum_words(messages.Rule, asked.rule)} rule",
        "greedy" if temperature == "temperature 0" else temperature,
        describe_sampling(started.sampling),
    ]
    if started.sampling.temperature:
        parts.append(counted(asked.samples, "sample"))
    parts.append(describe_thinking(started, run.summary))
    if asked.blind:
        parts.append("name hidden")
    if asked.direct:
        parts.append("no reasoning")
    if asked.rounds:
        way = "reflection steered by the true answer" if asked.steered else "blind reflection"
        parts.append(f"{counted(asked.rounds, 'round')} of {way}")
    return ", ".join(filter(None, parts))


def cautions(run: RunRecord) -> list[Caution]:
    found, asked = general.cautions(run), run.started.inversion
    if lossy := sum(not item.invertible for item in run.items.values()):
        fate = "asked anyway, as published, although no decoder could answer them"
        if asked.rule == messages.RULE_STRICT:
            fate = "left out"
        items = counted(lossy, "arithmetic-coding item")
        found.append(Caution(f"One float cannot hold the text of {items}. These were {fate}."))
    if asked.steered:
        found.append(
            Caution("The true answer chose which replies were revised, so no score could fall.")
        )
    if count := run.summary.error_total:
        first_reason = [each.reason for each in run.summary.set_aside[:1]]
        text = f"The figures leave out {counted(count, 'item')}, because a reply was withheld."
        found.append(Failure(text, first_reason))
    return found


def figures(run: RunRecord, all_metrics: bool) -> Blocks:
    yield from _scores(run.summary.metrics, run.summary.breakdowns)
    asked = run.started.inversion
    for whole in _split_by(run.summary.breakdowns):
        statuses = Counter(whole.statuses)
        unanswered = statuses["no_answer"] + statuses["truncated"]
        if whole.round == asked.rounds and 2 * unanswered > statuses.total():
            advice = "" if asked.direct else ", or start the answer for it with --direct"
            yield Paragraph(f"Most replies gave no answer. Raise --max-tokens{advice}.")


def answer(run: RunRecord) -> Answer:
    if "pass_at_1" not in run.summary.metrics:
        return Answer("No answer was scored.")
    share = run.summary.metrics["pass_at_1"]
    reason = f"That is pass@1 {interval(share, 3)}, over {counted(share.count, 'text')}."
    return Answer(f"The model answered {share.value:.0%} of the questions right.", [reason])


def scored_document(scored: messages.ScoreAnswersResponse) -> Document:
    passed = sum(result.passed for result in scored.results)
    rule = enum_words(messages.Rule, scored.rule)
    title = f"{passed} of {counted(len(scored.results), 'answer')} right, by the {rule} rule"
    if scored.partial:
        title += ", in the finished items of a partial run"
    return [Answer(title), *_scores(scored.metrics, scored.breakdowns)]


def meaning(metric: str) -> str:
    if metric in _MEANINGS:
        return _MEANINGS[metric]
    k = pass_at_k(metric)
    return f"one of {k} answers is right" if k else ""


def splits(runs: Sequence[Breakdowns]) -> dict[str, Groups]:
    """Groups the runs' answers by task, and in each other way that gives more than one group."""
    found = {}
    for split in ("task", "round", "codec", "family", "length"):
        groups: Groups = {}
        for index, breakdowns in enumerate(runs):
            for group in _shown_groups(breakdowns, split):
                groups.setdefault(str(getattr(group, split)), {})[index] = group
        if split in ("round", "length"):  # these names are numbers, so "9" comes before "10"
            groups = {name: groups[name] for name in sorted(groups, key=lambda n: (len(n), n))}
        if split == "task" or len(groups) > 1:
            found[split] = groups
    return found


def split_table(split: str, groups: Groups, run_names: Sequence[str] = ()) -> Table:
    """Has a row for each group, or with several runs for each group in each run."""
    by_run = defaultdict[int, list[messages.Breakdown]](list)
    for of_runs in groups.values():
        for index, group in of_runs.items():
            by_run[index].append(group)
    ks = sorted({_largest_k(of_run) for of_run in by_run.values()} - {1})

    columns = [Column(split), Column("pass@1 [95%]")]
    columns += [Column(f"pass@{k}", "optional" if split == "round" else "") for k in ks]
    if split == "round":
        columns += [Column("fixed"), Column("broken"), Column("right", "optional")]
    else:
        columns.append(Column("right"))
    columns += [Column(label) for status, label in _STATUSES.items() if status != "passed"]
    if len(run_names) > 1:
        columns.insert(1, Column("run"))

    table = Table(*columns)
    for name, of_runs in groups.items():
        for index, group in of_runs.items():
            cells: list[str | Cell] = [name, interval(group.metrics["pass_at_1"], 3)]
            cells += [_pass_at_k_cell(group, k) for k in ks]
            if split == "round":
                cells += [str(group.fixed), str(group.broken)] if group.round else ["", ""]
            cells += [str(group.statuses.get(status, 0)) for status in _STATUSES]
            if len(run_names) > 1:
                cells.insert(1, Cell(run_names[index], run=index))
            table.add(*cells)
    return table


def codec_table(run: RunRecord) -> Table:
    """Has a row for each codec, and a column for each task."""
    grid = defaultdict[str, dict[str, Cell]](dict)
    for group in _by_task(run.summary.breakdowns, "codec"):
        point, statuses = group.metrics["pass_at_1"], Counter(group.statuses)
        counts = [f"{statuses[each]} {word}" for each, word in _STATUSES.items() if statuses[each]]
        cell = Cell(interval(point), hint=", ".join(counts), shade=point.value)
        grid[group.codec][group.task] = cell
    tasks = run.started.inversion.tasks
    table = Table("pass@1", *tasks)
    for codec, cells in grid.items():
        table.add(codec, *(cells.get(task, "") for task in tasks))
    return table


def attempts_by_item(run: RunRecord) -> Iterator[tuple[messages.Item, list[messages.Attempt]]]:
    order = {task: place for place, task in enumerate(run.started.inversion.tasks)}
    keys = defaultdict[str, list[TrialId]](list)
    for key in sorted(run.attempts, key=lambda key: (order[key.task], key.sample)):
        keys[key.item_id].append(key)
    for id_, item in run.items.items():
        if id_ in keys:
            yield item, [attempt for key in keys[id_] for attempt in run.attempts[key]]


def _scores(metrics: general.Metrics, breakdowns: Breakdowns) -> Blocks:
    yield general.metric_table({general.VALUE: metrics}, meaning)
    for split, groups in splits([breakdowns]).items():
        yield split_table(split, groups)


def _shown_groups(breakdowns: Breakdowns, split: str) -> Breakdowns:
    last = _last_round(breakdowns)
    if split == "task":
        return _by_task(breakdowns)
    if split == "round":
        return [group for group in _split_by(breakdowns) if group.round in cycles_shown(last)]
    return [group for group in _split_by(breakdowns, split) if group.round == last]


def _by_task(breakdowns: Breakdowns, *also_by: str) -> Breakdowns:
    """Returns the last round's groups, then the chained trip's, which has only a first round."""
    last, groups = _last_round(breakdowns), _split_by(breakdowns, "task", *also_by)
    asked = [group for group in groups if group.round == last and group.task != "chained"]
    return asked + [group for group in groups if group.task == "chained"]


def _split_by(breakdowns: Breakdowns, *names: str) -> Breakdowns:
    """Returns the breakdowns of every round that are split by these names and no others."""
    every = "codec", "task", "family", "length"
    return [
        group
        for group in breakdowns
        if {name for name in every if getattr(group, name)} == set(names)
    ]


def _last_round(breakdowns: Breakdowns) -> int:
    return max((group.round for group in breakdowns), default=0)


def _largest_k(groups: Breakdowns) -> int:
    """Returns the largest k for which every group has a pass@k."""
    shared = set.intersection(*(set(group.metrics) for group in groups))
    return max(pass_at_k(name) or 1 for name in shared)


def _pass_at_k_cell(group: messages.Breakdown, k: int) -> Cell:
    if f"pass_at_{k}" not in group.metrics:
        return Cell("")
    value, _, bounds = interval(group.metrics[f"pass_at_{k}"], 3).partition(" ")
    return Cell(value, note=bounds)
