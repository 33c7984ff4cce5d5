"""Public data, with answers that were known before this project."""

import gzip
import json
import re

import pytest

from driftloop_server.core.files import File
from driftloop_server.core.language import Masking
from driftloop_server.languages.python.language import Python
from driftloop_server.tasks.examples import without_examples
from driftloop_server.tasks.reader import read_tasks
from processes import json_from, write_lines
from vocabularies import fed_and_written, real_tokenizer

COUNTS = {
    "HumanEval.jsonl.gz": 164,
    "HumanEvalPlus-Mini-v0.1.10.jsonl.gz": 164,
    "EvalPlus-Mini-v0.1.10_reformatted.jsonl.gz": 164,
    "MBPP.jsonl.gz": 974,
    "MBPP-S.jsonl.gz": 427,
    "MBPP-S_test_reformatted.jsonl.gz": 257,
    "languages/humanevalx_python.jsonl.gz": 164,
    "languages/humanevalpack_python.jsonl.gz": 164,
}
QUICK = "HumanEval.jsonl.gz", "languages/humanevalx_python.jsonl.gz"


def slow(name):
    return pytest.param(name, marks=pytest.mark.slow)


def failures(checked):
    return [result for result in checked["results"] if not result["passed"]]


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else slow(name) for name in COUNTS],
)
def test_every_reference_passes(reference, name):
    checked = json_from("check", reference / name)
    assert (failures(checked), checked["count"]) == ([], COUNTS[name])
    if name.startswith("EvalPlus"):
        assert sum(len(result["tests"]) for result in checked["results"]) == 2667


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HumanEval.jsonl.gz", "MBPP.jsonl.gz"])
def test_references_survive_masking_and_extraction_and_empty_programs_fail(
    reference, name, tmp_path
):
    tasks = read_tasks(File(name, (reference / name).read_bytes()))
    samples = []
    for task in tasks:
        masked = Python().mask_task(task, Masking.ALL)
        # As if a model had answered with the reference, and fenced it.
        code = masked.extract_code(f"```python\n{masked.code}\n```")
        assert code == masked.code, task.id
        assert f"def {task.entry_point}(" not in code or task.entry_point == "func"
        samples += [
            {
                "task_id": task.id,
                "solution": f"{code}\n{task.entry_point} = {masked.signature.name}",
            },
            {"task_id": task.id, "solution": f"def {task.entry_point}(*_): raise ValueError"},
        ]
    path = write_lines(tmp_path / "samples", samples)
    results = json_from("check", reference / name, "--solutions", path, "--verbatim")["results"]
    assert failures({"results": results[::2]}) == []
    assert {status for result in results[1::2] for status in result["tests"]} == {
        "STATUS_EXCEPTION"
    }
    # The inputs of these three need a class, which a program that is run verbatim must define.
    otherwise = {r["task_id"] for r in results[1::2] if not r["detail"].endswith("ValueError")}
    assert otherwise == ({"367", "601", "927"} if name.startswith("MBPP") else set())


@pytest.mark.slow
def test_recorded_gpt35_programs_get_their_recorded_verdicts(reference, tmp_path):
    with gzip.open(reference / "gpt35_chain.jsonl.gz") as lines:
        chains = list(map(json.loads, lines))
    with (reference / "gpt35_chain_expected.jsonl").open() as lines:
        recorded = {row["task_id"]: row for row in map(json.loads, lines)}
    samples = [
        {"task_id": chain["task_id"], "completion": chain["contract"] + chain["PL_0"]}
        for chain in chains
        if not recorded[chain["task_id"]]["has_timeout"]  # those depend on the machine
    ]
    tasks = reference / "EvalPlus-Mini-v0.1.10_reformatted.jsonl.gz"
    checked = json_from("check", tasks, "--solutions", write_lines(tmp_path / "samples", samples))
    results = checked["results"]
    differing = [r["task_id"] for r in results if r["passed"] != recorded[r["task_id"]]["pass0"]]
    assert len(results) > 150
    assert differing == ["HumanEval/21"]  # off by 1e-16, which IdentityChain counts as wrong


@pytest.mark.parametrize("name", ["qwen2", "llama-bpe"])
def test_no_humaneval_header_is_fed_in_tokens_that_its_program_lacks(reference, name):
    tokenizer = real_tokenizer(name)
    for task in read_tasks(File("tasks", reference / "HumanEval.jsonl.gz")):
        masked = Python().mask_task(task, Masking.FUNCTIONS)
        before, header, rest = f"```python\n{masked.code}".partition(masked.signature.header)
        natural = tokenizer.tokens(before + header + rest[:20])
        assert fed_and_written(tokenizer, before + header, rest[:20]) == (natural, rest[:20])


def test_no_call_of_humanevals_examples_is_left_in_a_text(reference):
    tasks = read_tasks(File("tasks", (reference / "HumanEval.jsonl.gz").read_bytes()))
    left = {task.id: without_examples(task.text) for task in tasks}
    calling = [t.id for t in tasks if re.search(rf"{t.entry_point}\(\W*[\d\"'\[]", left[t.id])]
    assert calling == ["HumanEval/46", "HumanEval/63", "HumanEval/130"]  # base cases of recurrences
    assert [t.id for t in tasks if len(left[t.id].split()) < 4] == []
