"""Holds a run's results as plain Python, in which what was not measured is None."""

import gzip
import html
import os
from collections.abc import Iterable
from importlib import import_module
from typing import Any, NamedTuple, Self

from driftloop import messages, tables
from driftloop.file_parts import FilePath
from driftloop.plain import plain
from driftloop.run_file import FIRST_EVENTS, RunFileError, format_line, read_events

_UNRECORDED = "token", "run_info"


class Figure(NamedTuple):
    """A figure is a value with its 95% interval, and the number of tasks that it rests on."""

    value: float
    low: float
    high: float
    tasks: int

    def __str__(self) -> str:
        return f"{self.value:z.2f} [{self.low:z.2f}, {self.high:z.2f}]"


class _Metrics(dict[str, Figure | None]):
    def __missing__(self, name: str) -> None:
        return None


class Run:
    """A run holds the events of a study, as its run file does.

    Attributes:
        events: The events, as messages.
        settings: What `started` says, as a dictionary.
        summary: The summary as a dictionary, or None if the run was cut short.
        metrics: Each Figure by its name. A name that was not measured gives None.
    """

    def __init__(self, events: Iterable[messages.Event]) -> None:
        self.events = [event for event in events if event.WhichOneof("event") not in _UNRECORDED]
        if self.events and self.events[0].HasField("pilot_started"):
            starts = (n for n, event in enumerate(self.events) if event.HasField("started"))
            del self.events[: next(starts, 0)]  # the pilot's answers come again after `started`
        if not (self.events and self.events[0].WhichOneof("event") in FIRST_EVENTS):
            raise ValueError("these are not the events of a run, which begins with `started`")
        first, last = self.events[0], self.events[-1]
        self.settings: dict[str, Any] = plain(getattr(first, str(first.WhichOneof("event"))))
        self.summary: dict[str, Any] | None = plain(last)["summary"]
        self.metrics: dict[str, Figure | None] = _Metrics(
            (name, Figure(found.value, found.low, found.high, found.count))
            for name, found in sorted(last.summary.metrics.items())
        )

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Reads a run file, which may be gzipped or cut short. Raises ValueError for a bad line."""
        if not (events := list(read_events(path))):
            raise RunFileError(f"{path} is empty, or was cut short in its first line")
        return cls(events)

    def save(self, path: FilePath) -> None:
        """Writes a run file that every command reads. A name that ends in `.gz` is gzipped."""
        with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wb") as file:
            file.writelines(map(format_line, self.events))

    @property
    def is_partial(self) -> bool:
        return not self.summary or self.summary["partial"]

    def rows(self, table: str = "steps") -> list[dict[str, Any]]:
        """Returns a table such as "steps" or "metrics". The error for a wrong name lists all."""
        return tables.table_rows(self.events, table)

    def to_pandas(self, table: str = "steps") -> Any:
        """Returns that table as a DataFrame, in which what was not measured is missing."""
        return import_module("pandas").DataFrame(self.rows(table)).convert_dtypes()

    def to_polars(self, table: str = "steps") -> Any:
        return import_module("polars").DataFrame(self.rows(table), infer_schema_length=None)

    def __repr__(self) -> str:
        figures = (f"  {name}: {figure}" for name, figure in self.metrics.items())
        return "\n".join([self._title(), *self._remarks(), *figures])

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{html.escape(name)}</td><td>{figure}</td><td>{figure.tasks}</td></tr>"
            for name, figure in self.metrics.items()
            if figure
        )
        remarks = "".join(f"<p>{html.escape(remark)}</p>" for remark in self._remarks())
        head = "<tr><th>metric</th><th>value [95%]</th><th>tasks</th></tr>"
        table = f"<table>{head}{rows}</table>" if rows else ""
        # The classes keep a notebook from reading dollar signs as mathematics.
        body = f"<b>{html.escape(self._title())}</b>{remarks}{table}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def _title(self) -> str:
        title = self.events[0].started.model.alias or "Your model"
        if self.summary:
            title += f", {self.summary['task_count']} tasks"
        return f"{title} (partial)" if self.is_partial else title

    def _remarks(self) -> list[str]:
        summary = self.events[-1].summary
        remarks = list(summary.warnings)
        if summary.error_total:
            remarks.append(f"{summary.error_total} chains ended in an error.")
        if summary.set_aside_total:
            remarks.append(f"{summary.set_aside_total} tasks were set aside.")
        if self.events[0].started.questions and summary.verdict.reason:
            remarks.append(summary.verdict.reason)
        return remarks
