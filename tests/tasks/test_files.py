"""Task and sample files as people save them, and as they get them wrong."""

import contextlib
import gzip
import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_server.core import files
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.core.limits import LIMITS
from driftloop_server.core.records import read_records
from driftloop_server.tasks.reader import read_tasks
from driftloop_server.tasks.samples import Sample, read_samples

TASK = {
    "id": "1",
    "text": "Return the café's price, doubled.\u2028",
    "code": "def double(n):\n    return n * 2",
    "entry_point": "double",
    "tests": [{"input": "2", "output": "4"}, {"input": "3"}],
}
TASKS = [TASK, TASK | {"id": "2"}]


def lines(*records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records).encode()


def read(content):
    return read_tasks(File("tasks.jsonl", content))


SAVED_AS = {
    "gzip": gzip.compress(lines(*TASKS)),
    "two gzip members": gzip.compress(lines(TASKS[0])) + gzip.compress(lines(TASKS[1])),
    "a byte-order mark": b"\xef\xbb\xbf" + lines(*TASKS),
    "joined files with marks": b"".join(b"\xef\xbb\xbf" + lines(task) for task in TASKS),
    "CRLF": lines(*TASKS).replace(b"\n", b"\r\n"),
    "blank lines": b"\n" + lines(*TASKS).replace(b"\n", b"\n \n"),
    "no last newline": lines(*TASKS).strip(),
    "raw UTF-8": lines(*TASKS, ensure_ascii=False),
    "other key order": lines(*TASKS, sort_keys=True),
    "indented objects": lines(*TASKS, indent=2),
    "an array": lines(TASKS, indent=2),
    "numeric ids": lines(*(task | {"id": int(task["id"])} for task in TASKS)),
    "extra and null fields": lines(*(task | {"note": 1, "context": None} for task in TASKS)),
    "numbers for source": lines(
        *(task | {"tests": [{"input": 2, "output": 4}, {"input": 3}]} for task in TASKS)
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_a_clean_one(form):
    clean = read(lines(*TASKS))
    assert [test.output for test in clean[1].tests] == ["4", None]
    assert read(SAVED_AS[form]) == clean


def second(**changes):
    return lines(TASK, TASK | {"id": "2"} | changes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "tasks.jsonl holds no tasks"),
        (lines(TASK, TASK), "line 2: the id '1' is already used at tasks.jsonl, line 1"),
        (second(entry_point=None), "line 2: `entry_point` is missing"),
        (second(entry_point="a b"), "line 2: `entry_point` must be a function's name"),
        (second(text=" "), "line 2: `text` is empty"),
        (second(text="\ud800"), "line 2: it holds half of a surrogate pair"),
        (second(tests=[]), "line 2: `tests` is empty"),
        (second(tests=[{"output": "1"}]), r"line 2: `tests\[0\]`: `input` is missing"),
        (second(tests=[{"input": [1, 2]}]), "line 2: .*as source in a string"),
        (second(tests=[{"input": "1", "expected": "2"}]), "line 2: .*named `output`"),
        (second(tests=[{"input": "[1,"}]), "line 2: the `input` of test 1 is not an argument"),
        (second(tests=[{"input": "1), g(2"}]), "line 2: the `input` of test 1 is not an argument"),
        (second(tests=[{"input": "1", "output": "a b"}]), "line 2: the `output` of test 1"),
        (second(tolerance=-1), "line 2: `tolerance` must be 0 or more"),
        (second(code="#" * (1 << 20)), r"line 2: `code` is past the limit .*program_bytes"),
        (lines(TASK) + b"{'id': 2}", "line 2: not valid JSON at column 2"),
        (lines(TASK) + lines(TASK)[:40], "line 2: not valid JSON"),
        (lines(TASK) + b"3", "line 2: expected a JSON object"),
        (lines(TASK) + b'{"text": "caf\xe9"}', "line 2: not UTF-8"),
        (lines(TASK).decode().encode("utf-16"), "line 1: not UTF-8"),
        (lines(TASKS)[:-2], "the file ends before the closing ]"),
        (b'{"a": ' + b"[" * 200_000, r"line 1: it is past the limit of 200 \(nesting"),
        (gzip.compress(lines(TASK))[:-9], "damaged gzip"),
        (lines({"task_id": "1", "completion": "x"}), "line 1: this is a sample"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_cause_and_line(content, message):
    with pytest.raises(BadRequestError, match=message):
        read(content)


def test_a_gzip_bomb_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setitem(LIMITS, "unpacked_file_bytes", 1000)
    with pytest.raises(BadRequestError, match="unpacked_file_bytes"):
        read(gzip.compress(b" " * 1001))


def test_samples_take_either_field_and_numeric_ids():
    content = lines({"task_id": 1, "completion": ""}, {"task_id": "1", "solution": "x"})
    assert read_samples(File("s", content), ["1"]) == [
        Sample("1", "", is_completion=True),
        Sample("1", "x", is_completion=False),
    ]
    with pytest.raises(BadRequestError, match="s, line 1: there is no task with the id '1'"):
        read_samples(File("s", content), ["2"])


def test_a_sample_finds_its_task_however_an_accent_is_stored():
    content = lines({"task_id": "cafe\u0301", "solution": "x"})
    assert read_samples(File("s", content), ["caf\u00e9"])[0].task_id == "caf\u00e9"


json_values = st.recursive(
    st.booleans() | st.integers() | st.text(max_size=10),
    lambda value: st.lists(value, max_size=3) | st.dictionaries(st.text(max_size=5), value),
    max_leaves=6,
)
records = st.dictionaries(st.text(max_size=5), json_values, max_size=3)


@given(
    st.lists(st.tuples(records, st.integers(0, 3)), max_size=5),
    st.sampled_from([None, 1]),
    st.integers(1, 60),
)
def test_records_come_back_with_the_lines_they_start_on(spaced, indent, chunk):
    text, wanted = "", []
    for record, blank_lines in spaced:
        text += "\r\n" * blank_lines
        wanted.append((f"f, line {text.count(chr(10)) + 1}", record))
        text += json.dumps(record, indent=indent, ensure_ascii=False) + "\n"
    with patch.object(files, "_CHUNK", chunk):
        assert list(read_records(File("f", text.encode()))) == wanted


FORMATS = [
    TASK,
    {"task_id": 1, "text": "Double.", "code": TASK["code"], "test_list": ["assert double(1) == 2"]},
    *(
        {
            "task_id": "a",
            prompt: "def f(n):\n    'Double.'\n",
            name: "f",
            "canonical_solution": "    return 2 * n",
            **tests,
        }
        for prompt, name, tests in [
            ("prompt", "entry_point", {"test": "def check(c):\n    assert c(1) == 2"}),
            ("prompt", "entry_point", {"base_input": [[1]], "plus_input": [], "atol": 0}),
            ("problem", "function_name", {"tests": [{"input": "1", "output": "2"}], "atol": 0}),
        ]
    ),
]


@pytest.mark.thorough
@pytest.mark.parametrize("record", FORMATS)
@given(data=st.data())
def test_any_damage_to_a_field_gives_a_task_or_a_clear_error(record, data):
    assert len(read(lines(record))) == 1
    damage = {data.draw(st.sampled_from(sorted(record))): data.draw(st.none() | json_values)}
    with contextlib.suppress(BadRequestError):
        assert len(read(lines(record | damage))) == 1
