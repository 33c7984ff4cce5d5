"""One document of a result, drawn in each medium."""

import subprocess
import sys

import pytest

from driftloop import Run as PlainRun
from driftloop import messages as m
from driftloop.run_writer import RunWriter
from driftloop_server.cli import run_output
from driftloop_server.present import terminal
from driftloop_server.present.document import (
    Answer,
    Caution,
    Failure,
    Heading,
    Listing,
    Paragraph,
    Table,
)
from driftloop_server.present.markdown import to_markdown
from driftloop_server.present.results import comparison, rtce
from folders import ROOT
from pages import Page, report, rows_of
from processes import to_json

STORED = ROOT / "tests/stored/version_1"
HOSTILE = "<script>[red]\x1b[2J"
UNKNOWN = [
    m.Event(started={"format_version": 1, "experiment": "<i>echo", "model": {"alias": "parrot"}}),
    m.Event(
        summary={
            "task_count": 4,
            "metrics": {"echoed": {"value": 0.75, "low": 0.25, "high": 0.875, "count": 4}},
            "warnings": ["It may have peeked."],
            "usage": {"requests": 7},
        }
    ),
]
OF_UNKNOWN = "parrot", "<i>echo", "It may have peeked.", "0.750 [0.250, 0.875]", "7 requests"


def test_an_unknown_experiment_is_shown(capsys):
    run_output.conclude(run_output.follow(UNKNOWN), RunWriter(None), as_json=False)
    shown = capsys.readouterr().out
    assert [each for each in OF_UNKNOWN if each not in shown] == []


def test_an_unknown_experiment_is_reported(tmp_path):
    (path := tmp_path / "run.jsonl").write_text("".join(f"{to_json(e)}\n" for e in UNKNOWN))
    report(path, "--out", tmp_path / "page.html", "--metrics-csv", tmp_path / "metrics.csv")
    text = Page(tmp_path / "page.html").text
    assert [each for each in OF_UNKNOWN if each not in text] == []
    [row] = rows_of(tmp_path / "metrics.csv")
    assert (row["name"], row["value"], row["count"]) == ("echoed", "0.75", "4")


def test_every_block_stays_text_in_the_terminal_and_in_markdown(capsys):
    table = Table(HOSTILE)
    table.add(HOSTILE)
    document = [
        *(block(HOSTILE) for block in (Heading, Paragraph, Caution)),
        Listing([HOSTILE]),
        Answer(HOSTILE, [HOSTILE], HOSTILE),
        table,
    ]
    terminal.print_document([*document, Failure(HOSTILE, [HOSTILE])])
    out, err = capsys.readouterr()
    assert [text.count("<script>[red]\\x1b[2J") for text in (out, err)] == [9, 2]
    assert to_markdown(document).count("&lt;script&gt;\\[red\\]\\\\x1b\\[2J") == 9


def test_a_list_that_is_cut_short_counts_what_the_server_left_out_too(capsys):
    flips = [{"task_id": str(n)} for n in range(250)]
    compared = m.CompareRunsResponse(flipped=flips, flipped_total=1000)
    document = comparison.document(compared, "a", "b", strict=False)
    terminal.print_document(document)
    assert "and 970 more. --json lists 250" in capsys.readouterr().out
    assert "And 800 more." in to_markdown(document)


def test_runs_with_unequal_samples_each_keep_their_own_pass_at_k():
    one = m.Breakdown(task="output", metrics={"pass_at_1": {"value": 0.25}})
    five = m.Breakdown(task="output", metrics={"pass_at_1": {}, "pass_at_5": {"value": 0.5}})
    table = rtce.split_table("task", rtce.splits([[one], [five]])["task"], ["a", "b"])
    headings = [column.heading for column in table.columns]
    rows = [dict(zip(headings, row, strict=True)) for row in table.rows]
    assert [(row["run"].text, row["pass@5"].text) for row in rows] == [("a", ""), ("b", "0.500")]


@pytest.mark.parametrize(
    ("kind", "records", "metrics"),
    [
        ("cycle", "steps", "estimates"),
        ("rtce", "attempts", "breakdowns"),
        ("probe", "candidates", "figures"),
    ],
)
def test_csv_files_and_data_frames_hold_the_same_rows(kind, records, metrics, tmp_path):
    def text(value):
        return "" if value is None else str(value).replace("_", " ").lstrip("'")

    path = STORED / f"{kind}.jsonl.gz"
    report(path, "--csv", tmp_path / records, "--metrics-csv", tmp_path / metrics)
    for table in (records, metrics):
        exported, framed = rows_of(tmp_path / table), PlainRun.load(path).rows(table)
        shared = exported[0].keys() & framed[0].keys()
        assert exported[0].keys() - shared <= {"run", "source", "call", "expected"}
        first, second = (
            sorted([text(row[name]) for name in shared] for row in rows)
            for rows in (exported, framed)
        )
        assert first == second


def test_only_a_page_imports_matplotlib(tmp_path):
    command = ["report", str(STORED / "cycle.jsonl.gz"), "--csv", str(tmp_path / "steps.csv")]
    program = (
        "import sys\n"
        "from driftloop_server.cli import run_output\n"
        "from driftloop_server.cli.main import main\n"
        f"main({command!r}, standalone_mode=False)\n"
        "print('matplotlib' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout.split()[-1:] == ["False"], printed.stderr
