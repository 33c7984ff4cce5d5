"""Exports runs as CSV that is safe to open in a spreadsheet. The client defines the rows."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from driftloop import tables
from driftloop.tables import Row
from driftloop_server.present.results.rtce import attempts_by_item
from driftloop_server.present.words import ordered_metrics
from driftloop_server.runs.run import RunRecord

# These columns hold an enum, which a data frame spells "wrong_value" and CSV "wrong value".
_ENUMS = {"route", "status", "relation"}


class Sheet(NamedTuple):
    """A sheet is one kind of CSV file: its first line, and the rows that a run gives it."""

    header: str
    rows: Callable[[RunRecord], Iterable[Row]]

    def write(self, runs: Sequence[RunRecord], path: Path) -> None:
        columns = self.header.split(",")
        # With a byte-order mark, which is how Excel knows UTF-8.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(columns)
            for run in runs:
                for row in self.rows(run):
                    row["run"] = run.name
                    writer.writerow([_cell(name, row.get(name)) for name in columns])


def _steps_and_questions(run: RunRecord) -> Iterator[Row]:
    for chain in sorted(run.steps):
        yield from map(tables.step_row, run.steps[chain])
    for question in sorted(run.predictions):
        row = tables.question_row(run.predictions[question][-1])
        yield row | {"route": "question", "content": row["reply"]}


def _attempts(run: RunRecord) -> Iterator[Row]:
    for item, attempts in attempts_by_item(run):
        for attempt in attempts:
            yield tables.attempt_row(item, attempt)


def _candidates(run: RunRecord) -> Iterator[Row]:
    for item in run.probed.values():
        yield from tables.candidate_rows(item)


def _cell(column: str, value: object) -> object:
    if not isinstance(value, str):
        return value
    if column in _ENUMS:
        return value.replace("_", " ")
    # A spreadsheet would run text that starts like a formula, unless an apostrophe leads.
    if value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r")):
        return f"'{value}"
    return value


STEPS = Sheet(
    "run,task_id,route,start,repeat,index,cycle,modality,status,tests_passed,tests,similarity,"
    "tree_similarity,copying,relation,content,source,call,expected",
    _steps_and_questions,
)
ATTEMPTS = Sheet(
    "run,item_id,codec,family,input,encoding,task,sample,round,status,critique,reply", _attempts
)
CANDIDATES = Sheet("run,task_id,group,choice,candidate,right,log_likelihood", _candidates)
TRANSPLANTS = Sheet(
    "run,family,operation,source,style,tokens,receiver,layer,picked,answer,right,log_probability",
    lambda run: (row for family in run.transplanted for row in tables.transplant_rows(family)),
)
ESTIMATES = Sheet(
    "run,name,route,start,facet,n,value,low,high,count",
    lambda run: tables.estimate_rows(run.summary, ordered_metrics),
)
BREAKDOWNS = Sheet(
    "run,name,round,codec,task,family,length,value,low,high,count",
    lambda run: tables.breakdown_rows(run.summary, ordered_metrics),
)
FIGURES = Sheet(
    "run,name,baseline,layer,feature,value,low,high,count,chance",
    lambda run: tables.figure_rows(run.summary),
)
_SHEETS = STEPS, ATTEMPTS, CANDIDATES, TRANSPLANTS, ESTIMATES, BREAKDOWNS, FIGURES
# Matches the start of any file that a sheet wrote.
BEGINNING = rf"({'|'.join(sheet.header for sheet in _SHEETS)})\r?\n"
