"""HumanEval-X and HumanEvalPack, with the verdicts of plain node and g++.

`benchmarks/language_agreement.py` takes those verdicts afresh.
"""

import json
from functools import cache

import pytest

from driftloop_sandbox import Limits, Sandbox
from driftloop_server.core.files import File
from driftloop_server.core.language import Masking, Program
from driftloop_server.languages import language_named
from driftloop_server.tasks.reader import read_tasks
from running import execution_of

# Two references are wrong. The others need a package that is not part of the language.
FAILING = {
    "humanevalpack_js": {162},
    "humanevalx_js": {112, 155, 162},
    "humanevalpack_cpp": {22, 137, 162},
}
OPTIONAL = {"humanevalpack_cpp": {22, 137, 162}}  # they pass where Boost and OpenSSL are installed
CALLS = {"humanevalpack_js": 1067, "humanevalx_js": 1088, "humanevalpack_cpp": 1101}


@cache
def read(reference, name):
    file = File(name, reference / "languages" / f"{name}.jsonl.gz")
    return read_tasks(file), list(map(json.loads, file.text().splitlines()))


@pytest.fixture(scope="module")
def impatient():
    with Sandbox(Limits(timeouts=1)) as sandbox:
        yield sandbox


def failing(programs, tasks, sandbox):
    pairs = enumerate(zip(programs, tasks, strict=True))
    return {number for number, pair in pairs if not execution_of(*pair, sandbox).passed}


@pytest.mark.thorough
@pytest.mark.parametrize("name", CALLS)
def test_most_assertions_become_calls(reference, name):
    tasks, _ = read(reference, name)
    assert len(tasks) == 164
    assert sum(not test.script for task in tasks for test in task.tests) == CALLS[name]


@pytest.mark.slow
@pytest.mark.parametrize("masking", [None, Masking.ALL])
@pytest.mark.parametrize("name", FAILING)
def test_the_references_pass_masked_or_not(reference, impatient, name, masking):
    tasks, _ = read(reference, name)
    language = language_named(tasks[0].language)
    programs = map(language.reference_program, tasks)
    if masking:
        masked = (language.mask_task(task, masking) for task in tasks)
        programs = (each.program(each.code) for each in masked)
    found = failing(programs, tasks, impatient)
    assert FAILING[name] - OPTIONAL.get(name, set()) <= found <= FAILING[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["humanevalpack_js", "humanevalpack_cpp"])
def test_every_buggy_solution_fails(reference, impatient, name):
    tasks, records = read(reference, name)
    programs = (
        Program(record["prompt"] + record["buggy_solution"], task.entry_point)
        for record, task in zip(records, tasks, strict=True)
    )
    assert len(failing(programs, tasks, impatient)) == 164
