"""Defines each table of a run, for data frames and for the CSV files of `driftloop report`.

A cell is None wherever nothing was measured.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from google.protobuf.message import Message

from driftloop import messages
from driftloop.plain import plain_field

Row = dict[str, Any]
# Lists the names of some metrics in the order of their rows.
Order = Callable[[Iterable[str]], list[str]]

_CHAIN = "task_id", "route", "start", "repeat"
_ESTIMATE = "value", "low", "high", "count"
_NEARNESSES = "text_nearness", "code_nearness"
_FACETS_AT_THE_END = "facets_from_text", "facets_from_code", "facet_lead"
_ATTEMPT_STATUSES = "passed", "wrong_value", "no_answer", "truncated"


def table_rows(events: Sequence[messages.Event], table: str) -> list[Row]:
    """Returns the rows of the named table. Raises ValueError if there is no such table."""
    if table not in _TABLES:
        raise ValueError(f"there is no table {table!r}. Choose one of: {', '.join(_TABLES)}")
    errors = (event.chain_error for event in events if event.chain_error.sets_task_aside)
    unjudged = {error.task_id: error.reason for error in errors}
    rows = list(_TABLES[table](events))
    if table != "tasks":
        return [row for row in rows if row.get("task_id") not in unjudged]
    for row in rows:
        row["set_aside_reason"] = unjudged.get(row["task_id"], row["set_aside_reason"])
    return rows


def step_row(step: messages.Step) -> Row:
    tests = step.execution.tests
    passed = sum(test.status == messages.STATUS_PASSED for test in tests)
    return {
        **_cells(step, *_CHAIN, "index", "cycle", "modality", "status"),
        **_inner_cells(step, "execution", "passed"),
        "tests_passed": passed if tests else None,
        "tests": len(tests) or None,
        **_cells(step, "similarity", "tree_similarity", "copying", "content"),
        **_inner_cells(step, "generation", "reply"),
        **_inner_cells(step, "entailment", "relation"),
    }


def question_row(answer: messages.Prediction) -> Row:
    row = _cells(answer, "task_id", "test", "source", "repeat", "call", "expected", "status")
    return row | _inner_cells(answer, "generation", "reply")


def attempt_row(item: messages.Item, attempt: messages.Attempt) -> Row:
    generation = attempt.generation
    reply = generation.prompt.prefill + generation.reply
    return {
        "item_id": item.id,
        **_cells(item, "codec", "family", "input", "encoding"),
        **_cells(attempt, "task", "sample", "round", "status"),
        "critique": attempt.critique.reply if attempt.HasField("critique") else None,
        "reply": reply if attempt.HasField("generation") else None,
    }


def candidate_rows(item: messages.Probed) -> Iterator[Row]:
    """Yields the likelihood of each candidate, in each choice that a probe put to the model."""
    for field, scores in item.ListFields():
        if "_given_" not in field.name:
            continue
        right = item.place if field.name.startswith("outputs") else 0
        choice = {"task_id": item.task.id, "group": item.group, "choice": field.name}
        for place, score in enumerate(scores):
            yield choice | {"candidate": place, "right": place == right, "log_likelihood": score}


def transplant_rows(family: messages.Transplanted) -> Iterator[Row]:
    """Yields the log-probability of each answer, for each donor in each receiver at each layer."""
    offered = [
        (receiver.prompt, layer, place, answer)
        for receiver in family.receivers
        for layer in receiver.layers
        for place, answer in enumerate(receiver.answers)
    ]
    for number, donor in enumerate(family.donors):
        own = number % len(family.operations)
        given = {"family": family.family, "operation": family.operations[own]}
        given |= _cells(donor, "source", "style", "tokens")
        scores = zip(offered, donor.log_probabilities, strict=True)
        for (prompt, layer, place, answer), score in scores:
            yield given | {
                "receiver": prompt,
                "layer": layer,
                "picked": layer == family.picked_layer,
                "answer": answer,
                "right": place == own,
                "log_probability": score,
            }


def estimate_rows(summary: messages.Summary, order: Order = sorted) -> Iterator[Row]:
    """Yields each metric, and each point of each curve."""

    def row(name: str, estimate: messages.Estimate, **place: object) -> Row:
        nowhere = dict.fromkeys(("route", "start", "facet", "n"))
        return {"name": name, **nowhere, **place, **_cells(estimate, *_ESTIMATE)}

    for name in order(summary.metrics):
        yield row(name, summary.metrics[name])
    for name in order(summary.metrics_without_copying):
        yield row(f"{name}_without_copying", summary.metrics_without_copying[name])
    for kind, gaps in (("form", summary.gap_by_form), ("register", summary.gap_by_register)):
        for style in sorted(gaps):
            yield row(f"reading_gap_by_{kind}", gaps[style], facet=style)
    if summary.HasField("attractor"):
        for name in _NEARNESSES:
            yield row(f"{name}_at_equal_depth", getattr(summary.attractor, name))
    if summary.attractor.HasField("facet_lead"):
        for name in _FACETS_AT_THE_END:
            yield row(name, getattr(summary.attractor, name))
    for field, figure in summary.losses.ListFields():
        if isinstance(figure, messages.Estimate):
            yield row(field.name, figure)
        elif figure.HasField("loss"):
            yield row(f"{field.name}_loss", figure.loss)
    for route, of_route in (("cycle", summary.curves), ("same_modality", summary.control_curves)):
        for curves in of_route:
            place = {"route": route, **_cells(curves, "start")}
            for field, curve in curves.ListFields():
                if field.message_type is messages.Estimate.DESCRIPTOR:
                    for n, point in enumerate(curve):
                        yield row(field.name, point, n=n, **place)
            for facet in curves.facets:
                for n, point in enumerate(facet.survival):
                    yield row("facet_survival", point, facet=facet.facet, n=n, **place)
            if curves.HasField("attractor"):
                for name in _NEARNESSES:
                    yield row(name, getattr(curves.attractor, name), **place)


def breakdown_rows(summary: messages.Summary, order: Order = sorted) -> Iterator[Row]:
    """Yields the metrics of each group of RTCE's answers, and its counts of right and wrong."""
    for group in summary.breakdowns:
        place = _cells(group, "round", "codec", "task", "family", "length")
        for name in order(group.metrics):
            yield {"name": name, **place, **_cells(group.metrics[name], *_ESTIMATE)}
        counts = {status: group.statuses.get(status, 0) for status in _ATTEMPT_STATUSES}
        if group.round:
            counts |= _cells(group, "fixed", "broken")
        for name, count in counts.items():
            yield {"name": name, **place, **dict.fromkeys(_ESTIMATE), "count": count}


def figure_rows(summary: messages.Summary) -> Iterator[Row]:
    """Yields each figure of the probes, with its baselines, its features and its layers."""

    def row(figure: messages.ProbeFigure, estimate: messages.Estimate, **place: object) -> Row:
        nowhere = dict.fromkeys(("baseline", "layer", "feature"))
        cells = _cells(estimate, *_ESTIMATE)
        return {"name": figure.name, **nowhere, **place, **cells, "chance": figure.chance}

    for figure in summary.figures:
        yield row(figure, figure.estimate)
        for name in sorted(figure.baselines):
            yield row(figure, figure.baselines[name], baseline=name)
        for name in sorted(figure.by_feature):
            yield row(figure, figure.by_feature[name], feature=name)
        for kind in ("form", "register", "length"):
            for name, part in sorted(getattr(figure, f"by_{kind}").items()):
                yield row(figure, part, feature=f"{kind}={name}")
        layers = figure.layers or range(1, len(figure.by_layer) + 1)
        shuffled = "shuffled_donors" if figure.layers else "shuffled_labels"
        for layer, point in zip(layers, figure.by_layer, strict=False):
            yield row(figure, point, layer=layer)
        for layer, point in zip(layers, figure.shuffled_by_layer, strict=False):
            yield row(figure, point, baseline=shuffled, layer=layer)


def _chains(events: Sequence[messages.Event]) -> Iterator[Row]:
    for chain in _latest(events, "chain_finished", *_CHAIN):
        series = _cells(chain, "passed", "code_similarity", "text_similarity")
        for n in range(max(map(len, series.values()))):
            scores = {name: each[n] if n < len(each) else None for name, each in series.items()}
            yield {**_cells(chain, *_CHAIN), "cycle": n, **scores, **_cells(chain, "failure")}


def _tasks(events: Sequence[messages.Event]) -> Iterator[Row]:
    for checked in (event.task for event in events if event.HasField("task")):
        task = checked.task
        yield {
            "task_id": task.id,
            "text": task.text,
            "tests": len(task.tests),
            **_inner_cells(task, "defined_at", "file", "line"),
            **_inner_cells(task, "test_strength", "branch_coverage", "mutation_score", "weak"),
            "set_aside_reason": checked.set_aside_reason or None,
        }


def _attempts(events: Sequence[messages.Event]) -> Iterator[Row]:
    items = {item.id: item for item in _latest(events, "item", "id")}
    for attempt in _latest(events, "attempt", "item_id", "task", "sample", "round"):
        yield attempt_row(items[attempt.item_id], attempt)


def _candidates(events: Sequence[messages.Event]) -> Iterator[Row]:
    for event in events:
        yield from candidate_rows(event.probed)


def _metrics(events: Sequence[messages.Event]) -> Iterator[Row]:
    metrics = _summary(events).metrics
    for name in sorted(metrics):
        yield {"metric": name, **_cells(metrics[name], *_ESTIMATE)}


def _summary(events: Sequence[messages.Event]) -> messages.Summary:
    summaries = [event.summary for event in events if event.HasField("summary")]
    return summaries[-1] if summaries else messages.Summary()


def _latest(events: Sequence[messages.Event], kind: Any, *key: str) -> list[Any]:
    """Sorts the events of one kind by `key`. Where a resumed run repeats one, the last counts."""
    bodies = (getattr(event, kind) for event in events if event.HasField(kind))
    by_key = {tuple(_cells(body, *key).values()): body for body in bodies}
    return [by_key[each] for each in sorted(by_key)]


def _cells(message: Message, *names: str) -> Row:
    fields = message.DESCRIPTOR.fields_by_name
    return {name: plain_field(message, fields[name]) for name in names}


def _inner_cells(message: Message, field: str, *names: str) -> Row:
    if message.HasField(field):
        return _cells(getattr(message, field), *names)
    return dict.fromkeys(names)


_TABLES: Mapping[str, Callable[[Sequence[messages.Event]], Iterable[Row]]] = {
    "steps": lambda events: map(step_row, _latest(events, "step", *_CHAIN, "index")),
    "chains": _chains,
    "questions": lambda events: map(
        question_row, _latest(events, "prediction", "task_id", "test", "source", "repeat")
    ),
    "tasks": _tasks,
    "metrics": _metrics,
    "estimates": lambda events: estimate_rows(_summary(events)),
    "attempts": _attempts,
    "breakdowns": lambda events: breakdown_rows(_summary(events)),
    "candidates": _candidates,
    "transplants": lambda events: (
        row for event in events for row in transplant_rows(event.transplanted)
    ),
    "figures": lambda events: figure_rows(_summary(events)),
}
