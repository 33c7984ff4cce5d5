"""Exports runs as CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from driftloop import messages
from driftloop_server.experiments.cycle.wording import gaps_by_style
from driftloop_server.experiments.rtce.wording import STATUSES
from driftloop_server.experiments.wording import in_order, words
from driftloop_server.report.rtce import attempts_by_item
from driftloop_server.runs.run import Kind, Run

_Row = Mapping[str, object]
_STEP_COLUMNS = (
    *("run", "task_id", "route", "start", "repeat", "index", "cycle", "modality", "status"),
    *("tests_passed", "tests", "similarity", "tree_similarity", "copying", "relation", "content"),
    *("source", "call", "expected"),
)
_METRIC_COLUMNS = ("run", "name", "route", "start", "facet", "n", "value", "low", "high", "count")
_ATTEMPT_COLUMNS = (
    *("run", "item_id", "codec", "family", "input", "encoding", "task", "sample", "round"),
    *("status", "critique", "reply"),
)
_BREAKDOWN_COLUMNS = (
    *("run", "name", "round", "codec", "task", "family", "length"),
    *("value", "low", "high", "count"),
)
_CANDIDATE_COLUMNS = ("run", "task_id", "group", "choice", "candidate", "right", "log_likelihood")
_FIGURE_COLUMNS = (
    *("run", "name", "baseline", "layer", "feature"),
    *("value", "low", "high", "count", "chance"),
)
_HEADINGS = (
    *(_STEP_COLUMNS, _ATTEMPT_COLUMNS, _CANDIDATE_COLUMNS),
    *(_METRIC_COLUMNS, _BREAKDOWN_COLUMNS, _FIGURE_COLUMNS),
)
BEGINNING = rf"({'|'.join(map(','.join, _HEADINGS))})\r?\n"


def steps(runs: Sequence[Run], path: Path) -> None:
    """Writes a row for each step, question, attempt or candidate. The runs must be of one kind."""
    columns, rows_of = {
        Kind.CYCLE: (_STEP_COLUMNS, _step_rows),
        Kind.RTCE: (_ATTEMPT_COLUMNS, _attempt_rows),
        Kind.PROBE: (_CANDIDATE_COLUMNS, _candidate_rows),
    }[Kind(runs[0].kind)]
    _write(path, columns, ({"run": run.name, **row} for run in runs for row in rows_of(run)))


def metrics(runs: Sequence[Run], path: Path) -> None:
    """Writes a row for each metric and each point of a curve. The runs must be of one kind."""
    columns, rows_of = {
        Kind.CYCLE: (_METRIC_COLUMNS, _metric_rows),
        Kind.RTCE: (_BREAKDOWN_COLUMNS, _breakdown_rows),
        Kind.PROBE: (_FIGURE_COLUMNS, _figure_rows),
    }[Kind(runs[0].kind)]
    rows = ({"run": run.name, **row} for run in runs for row in rows_of(run.summary))
    _write(path, columns, rows)


def _step_rows(run: Run) -> Iterator[_Row]:
    yield from (_step_row(step) for key in sorted(run.steps) for step in run.steps[key])
    for made in (run.predictions[key][-1] for key in sorted(run.predictions)):
        yield {
            **{name: getattr(made, name) for name in ("task_id", "repeat", "call", "expected")},
            "route": "question",
            "source": words(messages.Source, made.source),
            "status": words(messages.Status, made.status),
            "content": made.generation.reply,
        }


def _step_row(step: messages.Step) -> _Row:
    row: dict[str, object] = {
        name: getattr(step, name) for name in ("task_id", "repeat", "index", "cycle", "content")
    }
    row |= {
        "route": words(messages.Route, step.route),
        "start": words(messages.Modality, step.start),
        "modality": words(messages.Modality, step.modality),
        "status": words(messages.Status, step.status),
    }
    scores = "similarity", "tree_similarity", "copying"
    row |= {field.name: value for field, value in step.ListFields() if field.name in scores}
    if tests := step.execution.tests:
        passed = sum(test.status == messages.STATUS_PASSED for test in tests)
        row |= {"tests_passed": passed, "tests": len(tests)}
    if step.HasField("entailment"):
        row["relation"] = words(messages.Relation, step.entailment.relation)
    return row


def _metric_rows(summary: messages.Summary) -> Iterator[_Row]:
    for suffix, group in (
        ("", summary.metrics),
        ("_without_copying", summary.metrics_without_copying),
    ):
        for name, estimate in in_order(group):
            yield _figures(estimate, name=name + suffix)
    for (kind, style), gap in gaps_by_style(summary).items():
        yield _figures(gap, name=f"reading_gap_by_{kind}", facet=style)
    for name in ("text_nearness", "code_nearness") * summary.HasField("attractor"):
        yield _figures(getattr(summary.attractor, name), name=f"{name}_at_equal_depth")
    for route, all_curves in (("cycle", summary.curves), ("same modality", summary.control_curves)):
        for curves in all_curves:
            place = {"route": route, "start": words(messages.Modality, curves.start)}
            for field, curve in curves.ListFields():
                if field.message_type is messages.Estimate.DESCRIPTOR:
                    for n, estimate in enumerate(curve):
                        yield _figures(estimate, name=field.name, n=n, **place)
            for facet in curves.facets:
                for n, estimate in enumerate(facet.survival):
                    yield _figures(estimate, name="facet_survival", facet=facet.facet, n=n, **place)
            for name in ("text_nearness", "code_nearness") * curves.HasField("attractor"):
                yield _figures(getattr(curves.attractor, name), name=name, **place)


def _attempt_rows(run: Run) -> Iterator[_Row]:
    for item, attempts in attempts_by_item(run):
        about = {name: getattr(item, name) for name in ("codec", "family", "input", "encoding")}
        for attempt in attempts:
            yield {
                **about,
                **{name: getattr(attempt, name) for name in ("item_id", "task", "sample", "round")},
                "status": words(messages.Status, attempt.status),
                "critique": attempt.critique.reply,
                "reply": attempt.generation.prompt.prefill + attempt.generation.reply,
            }


def _breakdown_rows(summary: messages.Summary) -> Iterator[_Row]:
    for breakdown in summary.breakdowns:
        place = {
            name: getattr(breakdown, name)
            for name in ("round", "codec", "task", "family", "length")
        }
        for name, estimate in in_order(breakdown.metrics):
            yield _figures(estimate, name=name, **place)
        counts = {status: breakdown.statuses.get(status, 0) for status in STATUSES}
        counts |= {"fixed": breakdown.fixed, "broken": breakdown.broken} if breakdown.round else {}
        yield from (place | {"name": name, "count": count} for name, count in counts.items())


def _candidate_rows(run: Run) -> Iterator[_Row]:
    for id_, item in run.probed.items():
        for field, scores in item.ListFields():
            if "_given_" in field.name:
                right = item.place if field.name.startswith("outputs") else 0
                for place, score in enumerate(scores):
                    yield {
                        **{"task_id": id_, "group": item.group, "choice": field.name},
                        **{"candidate": place, "right": place == right, "log_likelihood": score},
                    }


def _figure_rows(summary: messages.Summary) -> Iterator[_Row]:
    for figure in summary.figures:
        row = partial(_figures, name=figure.name, chance=figure.chance)
        yield row(figure.estimate)
        yield from (
            row(estimate, baseline=name) for name, estimate in sorted(figure.baselines.items())
        )
        yield from (
            row(estimate, feature=name) for name, estimate in sorted(figure.by_feature.items())
        )
        for name, curve in (("", figure.by_layer), ("shuffled_labels", figure.shuffled_by_layer)):
            yield from (
                row(estimate, baseline=name, layer=n) for n, estimate in enumerate(curve, start=1)
            )


def _figures(estimate: messages.Estimate, **place: object) -> _Row:
    return place | {name: getattr(estimate, name) for name in ("value", "low", "high", "count")}


def _write(path: Path, columns: Sequence[str], rows: Iterable[_Row]) -> None:
    # With a byte-order mark, which is how Excel knows UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(
            {name: _escape_formula(cell) for name, cell in row.items()} for row in rows
        )


def _escape_formula(cell: object) -> object:
    """Puts an apostrophe before text that starts like a formula, or a spreadsheet would run it."""
    is_formula = isinstance(cell, str) and (
        cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    )
    return f"'{cell}" if is_formula else cell
