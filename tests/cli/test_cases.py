"""The small model-written inputs in `tests/cases`, each of which states its right answer."""

import json

import pytest

from driftloop import messages as m
from folders import CASES
from processes import driftloop, error_from, json_from
from running import require_toolchain


def samples_in(name):
    return list(map(json.loads, (CASES / name).read_text().splitlines()))


@pytest.fixture
def check(server):
    return lambda *arguments: json_from("check", *arguments, "--server", server.address, cwd=CASES)


def statuses(checked):
    return [result["status"].removeprefix("STATUS_").lower() for result in checked["results"]]


@pytest.mark.parametrize(
    ("tasks", "samples"),
    [("sum_odd.jsonl", "replies.jsonl"), ("plus_tests_task.jsonl", "plus_tests_samples.jsonl")],
)
def test_each_sample_gets_its_right_status(check, tasks, samples):
    wanted = [sample["right"] for sample in samples_in(samples)]
    assert statuses(check(tasks, "--solutions", samples)) == wanted


def test_pass_at_k_is_given_with_and_without_the_rescued_samples(check, server):
    arguments = "sum_odd.jsonl", "--solutions", "replies.jsonl"
    extracted, verbatim = check(*arguments), check(*arguments, "--verbatim")
    for one, other in zip(extracted["results"], verbatim["results"], strict=True):
        assert one["passed"] == (one["rescued"] != other["passed"])
    assert (extracted["passed_count"], extracted["rescued_count"]) == (9, 8)
    assert extracted["metrics"]["pass_at_1"]["value"] == pytest.approx(0.9)
    assert extracted["metrics_as_written"] == verbatim["metrics"]
    assert verbatim["metrics"]["pass_at_1"]["value"] == pytest.approx(0.1)
    assert (
        "as written" in driftloop("check", *arguments, "--server", server.address, cwd=CASES).stdout
    )


def test_the_cycle_reads_a_chat_reply_as_check_does(client, model):
    model.prefills, samples = False, samples_in("replies.jsonl")
    file = {"name": "t", "content": (CASES / "sum_odd.jsonl").read_bytes()}
    options = {"cycles": 1, "masking": m.MASKING_NONE, "no_cache": True}
    request = m.RunStudyRequest(task_set={"file": file}, starts=[m.MODALITY_TEXT], options=options)
    passed = []
    for sample in samples:
        model.script = {"": sample.get("completion") or sample["solution"]}
        passed.append(list(client.run_study(request))[-1].summary.metrics["pass_at_1"].value)
    assert passed == [sample["right"] == "passed" for sample in samples]


def test_generations_are_one_list_of_programs_a_task(check):
    assert statuses(check("sum_odd.jsonl", "--solutions", "generations.json")) == ["passed"]


@pytest.mark.thorough
def test_values_may_together_pass_the_limit_on_one():
    assert statuses(json_from("check", CASES / "large_values.jsonl")) == ["passed"]


def test_a_function_has_the_table_that_its_module_fills(check, client):
    assert statuses(check("module_with_table.py")) == ["passed"] * 3
    file = {"name": "module.py", "content": (CASES / "module_with_table.py").read_bytes()}
    tasks = client.list_tasks(m.ListTasksRequest(task_set={"file": file}))
    [plural] = [task for task in tasks if task.entry_point == "plural"]
    tests = [{"input": "'person'", "output": "'people'"}]
    code = f"{plural.context}\n{plural.code}"
    assert client.execute(
        m.ExecuteRequest(code=code, entry_point="plural", tests=tests)
    ).execution.passed


@pytest.mark.parametrize(
    ("tasks", "samples", "status", "rescued"),
    [
        pytest.param("triple_cpp", "main", "passed", True, marks=pytest.mark.thorough),
        pytest.param("vowels_cpp", "global", "passed", False, marks=pytest.mark.thorough),
        pytest.param("total_cpp", "unset", "wrong_value", False, marks=pytest.mark.thorough),
        ("evens_js", "usage", "passed", True),
        ("mbxp_layout_ts", "samples", "passed", False),
    ],
)
def test_a_sample_in_another_language_is_judged_rightly(
    check, sandbox, tasks, samples, status, rescued
):
    require_toolchain(sandbox, "cpp" if "cpp" in tasks else "javascript")
    checked = check(f"{tasks}.jsonl", "--solutions", f"{tasks}_{samples}.jsonl")
    assert (statuses(checked), checked["results"][0]["rescued"]) == ([status], rescued)


def test_a_study_says_that_it_needs_a_reference(server):
    error = error_from("run", CASES / "mbxp_layout_ts.jsonl", "--server", server.address)
    assert "a study needs a reference" in " ".join(error.split())


def test_an_example_may_call_the_function_through_its_package(check, sandbox):
    require_toolchain(sandbox, "javascript")
    assert statuses(check("jsdoc_namespace.js")) == ["passed"]


def test_a_table_may_have_a_title(check):
    assert statuses(check("title_row.csv")) == ["passed"] * 2
