"""What is too large to come in, and that nothing too large goes out."""

import re

import pytest

from doubling import of_kind, request, task
from driftloop import InvalidRequestError
from driftloop import messages as m
from driftloop_server.core.limits import LIMITS
from folders import ROOT
from oversize import CALLS, first_answer


@pytest.mark.thorough
@pytest.mark.parametrize("case", CALLS)
def test_input_just_past_a_limit_is_refused_by_its_name(client, model, case):
    name = case.split()[0]
    message = "larger than max" if name == "request_bytes" else rf"\({name}\)"
    with pytest.raises(InvalidRequestError, match=message):
        first_answer(client, *CALLS[case](LIMITS[name] + 1))
    assert not model.calls


def test_each_limit_is_tried_and_documented():
    page = (ROOT / "docs/service.md").read_text()
    rows = re.findall(r"^\| (`.*?) \|", page.partition("## Limits")[2], re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(rows))) == LIMITS.keys()
    # These have tests in test_large_files.py, test_sweep.py and tests/own_code.
    elsewhere = {"run_file_mebibytes", "compared_runs", "source_files", "source_file_bytes"}
    assert LIMITS.keys() - CALLS.keys() == elsewhere


def test_the_most_tests_with_the_longest_output_fit_a_message(client):
    code = "def f():\n    print('語' * 999)\n    return '語' * 999"
    tests = [{"output": "1"}] * LIMITS["tests_per_task"]
    execution = client.execute(m.ExecuteRequest(code=code, entry_point="f", tests=tests)).execution
    assert {test.status for test in execution.tests} == {m.STATUS_WRONG_VALUE}
    assert execution.tests[-1].printed.startswith("語" * 200)


def test_a_summary_lists_some_of_the_tasks_set_aside_and_counts_all(client):
    broken = [task(id=str(n), code="def double(") for n in range(501)]
    [summary] = of_kind(client.run_study(request(broken)), "summary")
    assert (len(summary.set_aside), summary.set_aside_total) == (500, 501)


@pytest.mark.slow
def test_the_most_cycles_with_controls_and_many_facets_fit_a_message(client, model):
    model.script = {
        "in another way": "\n    return n * 2",
        "Write": "\n    return n * 2",
        "": " is",
    }
    faceted = task(tests=[m.Test(input=str(n), facet=f"{n:0256}") for n in range(60)])
    *_, last = client.run_study(request([faceted], cycles=LIMITS["cycles"], controls=True))
    assert [len(curves.facets) for curves in last.summary.curves] == [14, 14]
