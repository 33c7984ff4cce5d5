"""Flattens a run's events into tables, with None wherever nothing was measured."""

from collections.abc import Iterator, Sequence
from typing import Any

from driftloop import messages
from driftloop.plain import plain

_Row = dict[str, Any]
_CHAIN = "task_id", "route", "start", "repeat"


def rows_of(events: Sequence[messages.Event], table: str) -> list[_Row]:
    if table not in _TABLES:
        raise ValueError(f"there is no table {table!r}. Choose one of: {', '.join(_TABLES)}")
    kind, key, rows = _TABLES[table]
    bodies = (plain(getattr(event, kind)) for event in events if event.HasField(kind))
    # A resumed run may repeat an event, and then the later one counts.
    found: dict[Any, _Row] = {
        n if key is None else tuple(body[name] for name in key): body
        for n, body in enumerate(bodies)
    }
    listed = (row for place in sorted(found) for row in rows(found[place]))
    errors = (event.chain_error for event in events if event.chain_error.sets_task_aside)
    unjudged = {error.task_id: error.reason for error in errors}
    if table == "tasks":
        return [
            row | {"set_aside_reason": unjudged.get(row["task_id"], row["set_aside_reason"])}
            for row in listed
        ]
    return [row for row in listed if row.get("task_id") not in unjudged]


def _picked(body: _Row | None, *names: str) -> _Row:
    return {name: body[name] if body else None for name in names}


def _steps(step: _Row) -> Iterator[_Row]:
    results = step["execution"]["tests"] if step["execution"] else None
    yield {
        **_picked(step, *_CHAIN, "index", "cycle", "modality", "status"),
        **_picked(step["execution"], "passed"),
        "tests_passed": results and sum(each["status"] == "passed" for each in results),
        "tests": results and len(results),
        **_picked(step, "similarity", "tree_similarity", "copying", "content"),
        **_picked(step["generation"], "reply"),
    }


def _chains(chain: _Row) -> Iterator[_Row]:
    series = "passed", "code_similarity", "text_similarity"
    for n in range(max(len(chain[name]) for name in series)):
        scores = {name: chain[name][n] if n < len(chain[name]) else None for name in series}
        yield {**_picked(chain, *_CHAIN), "cycle": n, **scores, **_picked(chain, "failure")}


def _questions(made: _Row) -> Iterator[_Row]:
    known = _picked(made, "task_id", "test", "source", "repeat", "call", "expected", "status")
    yield known | _picked(made["generation"], "reply")


def _tasks(checked: _Row) -> Iterator[_Row]:
    task = checked["task"]
    yield {
        "task_id": task["id"],
        "text": task["text"],
        "tests": len(task["tests"]),
        **_picked(task["defined_at"], "file", "line"),
        **_picked(task["test_strength"], "branch_coverage", "mutation_score", "weak"),
        "set_aside_reason": checked["set_aside_reason"] or None,
    }


def _metrics(summary: _Row) -> Iterator[_Row]:
    return ({"metric": name, **figure} for name, figure in summary["metrics"].items())


_TABLES: dict[str, tuple[Any, tuple[str, ...] | None, Any]] = {
    "steps": ("step", (*_CHAIN, "index"), _steps),
    "chains": ("chain_finished", _CHAIN, _chains),
    "questions": ("prediction", ("task_id", "test", "source", "repeat"), _questions),
    "tasks": ("task", None, _tasks),
    "metrics": ("summary", (), _metrics),
}
