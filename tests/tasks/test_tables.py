"""Tasks and samples as the hub, pandas, spreadsheets and other harnesses save them."""

import csv
import gzip
import io
import json

import numpy as np
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import ipc, parquet

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.core.tables import csv_rows
from driftloop_server.tasks.reader import read_tasks
from driftloop_server.tasks.samples import read_samples
from processes import error_from, json_from

ROWS = [
    {
        "task_id": n,
        "prompt": 'Join "a", b;\tand é.',
        "code": f"def f(a):\n    return a + '{n},'",
        "test_imports": [],
        "test_list": [f"assert f('x') == 'x{n},'", f'assert f("") == "{n},"'],
    }
    for n in (1, 2)
]
HUMANEVAL = {"task_id": "HumanEval/0", "prompt": "def f():\n    'One.'\n", "entry_point": "f"}
HUMANEVAL |= {"canonical_solution": "    return 1", "test": "def check(f):\n    assert f() == 1"}


def as_lines(rows):
    return "\n".join(map(json.dumps, rows)).encode()


def as_parquet(rows):
    parquet.write_table(pyarrow.Table.from_pylist(rows), sink := io.BytesIO())
    return sink.getvalue()


def as_arrow(rows, opened=ipc.new_stream):
    table, sink = pyarrow.Table.from_pylist(rows), io.BytesIO()
    with opened(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def as_csv(rows, listed=json.dumps, encoding="utf-8", **dialect):
    writer = csv.DictWriter(text := io.StringIO(), rows[0], **dialect)
    writer.writeheader()
    writer.writerows(
        {k: listed(v) if isinstance(v, list) else v for k, v in r.items()} for r in rows
    )
    return text.getvalue().encode(encoding)


SAVED = {
    "t.parquet": as_parquet(ROWS),
    "no suffix": as_parquet(ROWS),
    "data.arrow": as_arrow(ROWS),
    "t.feather": as_arrow(ROWS, ipc.new_file),
    "t.csv": as_csv(ROWS),
    "t.csv.gz": gzip.compress(as_csv(ROWS)),
    "from pandas.csv": as_csv([{"": n} | row for n, row in enumerate(ROWS)], repr),
    "from datasets.csv": as_csv(ROWS, lambda items: str(np.array(items, object))),
    "from Excel.CSV": as_csv(ROWS, encoding="utf-8-sig", delimiter=";") + b";;;;\r\n",
    "t.tsv": as_csv(ROWS, delimiter="\t"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_gives_the_tasks_that_json_lines_do(name):
    assert read_tasks(File(name, SAVED[name])) == read_tasks(File("t", as_lines(ROWS)))


@given(
    st.lists(st.fixed_dictionaries({"a": st.text("x,;\t\"'\n é"), "b": st.just("y")}), min_size=1),
    st.sampled_from(",;\t"),
)
def test_csv_cells_come_back_with_the_lines_that_their_rows_start_on(rows, delimiter):
    read = list(csv_rows(File("t.csv", as_csv(rows, delimiter=delimiter))))
    starts = np.cumsum([2] + [1 + row["a"].count("\n") for row in rows])
    assert read == list(zip(starts, rows, strict=False))


@given(st.sampled_from(["t.parquet", "data.arrow", "t.feather", "t.csv"]), st.data())
def test_a_table_that_was_cut_short_never_gives_a_changed_task(name, data):
    cut = SAVED[name][: data.draw(st.integers(0, len(SAVED[name]) - 1))]
    whole = read_tasks(File(name, SAVED[name]))
    try:
        tasks = read_tasks(File(name, cut))
    except BadRequestError as error:
        tasks = [] if name in str(error) else None
    assert tasks == whole[: len(tasks)]


@pytest.mark.parametrize(
    "files",
    [
        {
            "data/test-00000-of-00002.parquet": ROWS[:1],
            "data/test-00001-of-00002.parquet": ROWS[1:],
        },
        {"full/test-00000-of-00001.parquet": ROWS, "full/train-00000-of-00001.parquet": ROWS[:1]},
        {"test/data-00000-of-00001.arrow": ROWS, "dataset_dict.json": [], "test/state.json": []},
    ],
    ids=["shards", "splits", "save_to_disk"],
)
def test_the_folder_of_a_data_set(files, tmp_path):
    for name, rows in (files | {"README.md": [], ".cache/a.json": []}).items():
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes({".parquet": as_parquet, ".arrow": as_arrow}.get(path.suffix, bytes)(rows))
    results = json_from("check", tmp_path)["results"]
    assert [(result["task_id"], result["passed"]) for result in results] == [
        ("1", True),
        ("2", True),
    ]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["test-00000-of-00002.parquet"], "has 1 of 2 shards"),
        (["full/test.parquet", "sanitized/test.parquet"], "several data sets. Name one of: full/"),
        (["README.md"], "holds no Parquet"),
    ],
)
def test_a_folder_that_is_incomplete_or_ambiguous_is_refused(names, message, tmp_path):
    for name in names:
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(SAVED["t.parquet"])
    assert message in error_from("check", tmp_path)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (HUMANEVAL | {"language": "rust"}, "its language is 'rust'"),
        (HUMANEVAL | {"task_id": "Go/0"}, "its language is 'go'"),
        (HUMANEVAL | {"atol": 0.1}, "`atol` would be ignored"),
        (ROWS[0] | {"tests": ["assert False"]}, "`tests` would be ignored"),
        (HUMANEVAL | {"complete_prompt": "", "instruct_prompt": ""}, "a task of BigCodeBench"),
        ({"question_content": "", "public_test_cases": ""}, "a task of LiveCodeBench"),
        ({"task_id": "HumanEval/0", "completion": ""}, "Samples go with --solutions"),
    ],
)
def test_no_field_that_changes_what_a_task_means_is_ignored(record, message):
    with pytest.raises(BadRequestError, match=f"t, line 1: .*{message}"):
        read_tasks(File("t", as_lines([record])))


@pytest.mark.parametrize("known", ["1", "Mbpp/1"])
@pytest.mark.parametrize("given_id", [1, 1.0, "1", " 1", "Mbpp/1", "MBPP/1", "mbpp/01"])
def test_an_id_finds_its_task_in_any_spelling(known, given_id):
    rows = [{"task_id": given_id, "solution": "pass"}]
    for file in File("s", as_lines(rows)), File("s", as_parquet(rows)), File("s.csv", as_csv(rows)):
        assert [sample.task_id for sample in read_samples(file, ["11", known])] == [known]


@pytest.mark.parametrize(
    ("content", "task_ids", "message"),
    [
        ({"task_id": "HumanEval/1", "solution": ""}, ["Mbpp/1"], "no task with the id"),
        ({"task_id": "HumanEval/1", "solution": ""}, ["1"], "no task with the id"),
        ({"task_id": 1, "solution": ""}, ["Mbpp/1", "HumanEval/1"], "could be Mbpp/1 or"),
        ([["a"], ["b"]], ["1", "2", "3"], "2 lists of samples and no ids, but there are 3"),
        ([["a"], ["b"]], ["1"], "2 lists of samples and no ids, but there are 1"),
    ],
)
def test_a_sample_is_never_given_to_a_task_by_a_guess(content, task_ids, message):
    with pytest.raises(BadRequestError, match=message):
        read_samples(File("s", as_lines([content])), task_ids)


def test_a_title_that_names_some_fields_is_no_header():
    titled = b"Tasks by language, text, code\n" + as_csv(ROWS)
    assert read_tasks(File("t.csv", titled)) == read_tasks(File("t", as_lines(ROWS)))


@given(st.lists(st.text('Tasks, id;\t"', max_size=12), max_size=3), st.sampled_from(",;\t"))
def test_a_title_above_the_header_changes_nothing(titles, delimiter):
    titled = "".join(f"{title}\n" for title in titles).encode() + as_csv(ROWS, delimiter=delimiter)
    assert read_tasks(File("t.csv", titled)) == read_tasks(File("t", as_lines(ROWS)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"March\n\ntask_id,solution\n1,a\n2,b\n", "line 5: there is no task"),
        (b"\n1,pass\n", "line 2: it is no header"),
        (b"task_id, completion\n1,     return 1\n", "line 2: a cell starts with spaces"),
    ],
)
def test_a_line_is_counted_from_the_top_of_a_table(content, message):
    with pytest.raises(BadRequestError, match=message):
        read_samples(File("s.csv", content), ["1"])


def test_a_table_may_be_typed_with_spaces():
    content = b'Task ID, Completion, Note\n1, "    return 1,  2", a\n1, return 2, b\n'
    samples = read_samples(File("s.csv", content), ["1"])
    assert [sample.source for sample in samples] == ["    return 1,  2", "return 2"]
