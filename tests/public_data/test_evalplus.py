"""The released MBPP+ and HumanEval+, in EvalPlus's layout and in the hub's."""

import gzip
import json

import pytest

from driftloop import Run
from driftloop_server.core.files import File
from driftloop_server.tasks.reader import read_tasks
from processes import json_from, write_lines

MBPP_PLUS = "MbppPlus.jsonl.gz", "MbppPlus-OriginFmt.jsonl.gz"
HUMANEVAL_PLUS = "HumanEvalPlus-OriginFmt.jsonl.gz"


@pytest.fixture
def judged(reference, tmp_path):
    """Checks programs, each with its task's number, against those tasks of a file."""

    def judge(name, *programs):
        numbers = {str(number) for number, _ in programs}
        with gzip.open(reference / name) as lines:
            rows = [
                r for r in map(json.loads, lines) if str(r["task_id"]).split("/")[-1] in numbers
            ]
        samples = [{"task_id": number, "solution": source} for number, source in programs]
        files = write_lines(tmp_path / "t", rows), write_lines(tmp_path / "s", samples)
        return json_from("check", files[0], "--solutions", files[1])["results"]

    return judge


@pytest.mark.parametrize("name", MBPP_PLUS)
def test_mbpp_plus_is_judged_by_its_added_tests(judged, name):
    results = judged(
        name,
        (2, "def similar_elements(a, b): return sorted(set(a) & set(b), key=str, reverse=True)"),
        (17, "def square_perimeter(a): return 4 * a"),
        (17, "def square_perimeter(a): return 4 * int(a) if a < 100 else 0"),  # passes MBPP's three
    )
    assert [result["passed"] for result in results] == [True, True, False]
    assert all(len(result["tests"]) > 100 for result in results)


@pytest.mark.slow
def test_each_input_of_humaneval_plus_is_a_test(judged):
    right, wrong, root, no_root = judged(
        HUMANEVAL_PLUS,
        (23, "def strlen(s): return len(s)"),
        (23, "def strlen(s): return len(s.strip())"),
        (32, "def find_zero(xs): return -xs[0] / xs[1]"),
        (32, "def find_zero(xs): return 12345.0"),
    )
    assert (right["passed"], len(right["tests"]) > 900) == (True, True)
    assert set(wrong["tests"]) == {"STATUS_PASSED", "STATUS_WRONG_VALUE"}
    assert ("STATUS_PASSED" in root["tests"], no_root["passed"]) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("name", MBPP_PLUS)
def test_every_reference_of_mbpp_plus_passes_or_is_set_aside_truly(reference, name):
    tasks = read_tasks(File(name, reference / name))
    inputs = 40_634 if "OriginFmt" in name else 41_015  # the hub's file has fewer
    assert (len(tasks), sum(len(task.tests) for task in tasks)) == (378, inputs)
    results = json_from("check", reference / name)["results"]
    failed = [(r["task_id"].split("/")[-1], r["status"]) for r in results if not r["passed"]]
    assert failed == [("255", "STATUS_OUT_OF_MEMORY")]  # one of its answers has 1.66 million tuples


@pytest.mark.slow
def test_every_reference_of_humaneval_plus_passes(reference):
    checked = json_from("check", reference / HUMANEVAL_PLUS)
    assert (checked["passed_count"], checked["count"]) == (164, 164)
    assert sum(len(result["tests"]) for result in checked["results"]) > 120_000


def test_evalooops_chains_fail_where_it_says_they_do(reference, tmp_path):
    with gzip.open(reference / "evalooop/gpt-5.json.gz") as file:
        chosen = {count: chains[:1] for count, chains in json.load(file).items()}
    expected = {chains[0]["task_id"]: int(count) for count, chains in chosen.items()}
    with gzip.open(reference / MBPP_PLUS[0]) as lines:
        rows = [row for row in map(json.loads, lines) if row["task_id"] in expected]
    files = write_lines(tmp_path / "gpt-5.json", [chosen]), write_lines(tmp_path / "tasks", rows)
    json_from("score", files[0], "--tasks", files[1], "--out", out := tmp_path / "run.jsonl")
    chains = [event.chain_finished for event in Run.load(out).events]
    assert {each.task_id: sum(each.passed) for each in chains if each.task_id} == expected
