"""Methods become tasks, whose programs are judged by what they return, raise and change."""

import asyncio
import json
import shutil

import pytest

from driftloop import Run
from driftloop_server.core.backend import Prompt, Reply
from driftloop_server.core.files import File
from driftloop_server.core.language import Masking
from driftloop_server.execution.prepared_tests import prepare_tests
from driftloop_server.experiments.cycle.chain import Step
from driftloop_server.experiments.cycle.replies import read_explanation
from driftloop_server.experiments.cycle.scoring import share_copied
from driftloop_server.languages import language_named
from driftloop_server.runs.ids import Modality
from driftloop_server.tasks.reader import read_tasks
from folders import CASES
from processes import driftloop, json_from, write_lines
from running import Awaited

pytestmark = [pytest.mark.thorough, pytest.mark.xdist_group("methods")]
PYTHON = language_named("python")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return shutil.copytree(CASES / "depot", tmp_path_factory.mktemp("own") / "project")


@pytest.fixture(scope="module")
def made(project):
    flags = "--pytest", "--pytest-args", "tests/suite.py", "--out", "tasks.jsonl"
    return json_from("tasks", "depot", *flags, cwd=project)


@pytest.fixture(scope="module")
def tasks(project, made):
    found = read_tasks(File("tasks", project / "tasks.jsonl"))
    return {task.id.removeprefix("depot.stock."): task for task in found}


def test_every_public_function_and_method_is_counted_and_has_a_true_reason(made, tasks):
    reasons = {each["id"].removeprefix("depot.stock."): each["reason"] for each in made["skipped"]}
    assert reasons.keys() == {"Shelf.inspect", "Shelf.send"}
    assert "no body" in reasons["Shelf.inspect"]
    assert "'Carrier'" in reasons["Shelf.send"]
    assert "type hint" not in reasons["Shelf.send"]
    assert {"Crate.__lt__", "Crate.parse", "Shelf.free", "Shelf.free.setter"} < tasks.keys()
    assert (made["functions"], made["task_count"], made["lines"] - made["covered_lines"]) == (
        18,
        16,
        4,
    )
    assert [(name, task.marks) for name, task in tasks.items()][-1] == (
        "Shelf.add",
        ("wrapper", "deprecated"),
    )


def test_a_model_sees_heads_and_attributes_but_no_other_body(tasks):
    shown = str(PYTHON.mask_task(tasks["Shelf.put"], Masking.FUNCTIONS).signature)
    assert "Counts the places that a crate takes." in shown
    assert "self.__crates = []" in shown
    assert not [each for each in ("size.value", "def max", "put", "append") if each in shown]
    assert tasks["Shelf.put"].code.startswith("def put(")
    assert "append(crate)" not in tasks["Shelf.put"].scaffold + tasks["Shelf.put"].input_setup


FULL = "if _room_for(crate) > self.free: raise {}(crate.label)\n "
PUT = FULL.format("ShelfFullError")
RIGHT = [
    ("Shelf.put", PUT + "self.__crates += [crate]\n return True"),
    ("Shelf.put", PUT + "self._own_notes = 1\n self.__crates.append(crate)\n return True"),
    ("Shelf.max", "return max([0, *(each.weight for each in self.__crates)])"),  # with no cache
    ("ColdShelf.put", "return False if crate.weight >= 20 else super().put(crate)"),
    ("Shelf.free.setter", "self._places = self._places - self.free + value"),
    ("Crate.__hash__", "return hash(f'{self.weight} {self.label}')"),
    ("Crate.parse", "a, _, b = text.partition(':')\n return Crate(a, int(b))"),
    (
        "Ticket.use",
        "is_open = self._clock() < self._ends\n self._uses += [gate] * is_open\n return is_open",
    ),
    ("heaviest", "return sorted(crates, key=lambda c: -c.weight)[0] if crates else None"),
]
WRONG = [
    ("Shelf.put", PUT + "return True"),
    ("Shelf.put", PUT + "self.__crates.insert(0, crate)\n return True"),
    ("Shelf.put", FULL.format("Exception") + "self.__crates.append(crate)\n return True"),
    ("Shelf.put", "return self.store(crate)"),
    ("Shelf.put", "return Shelf.put(self, crate)"),
    ("Shelf.put", "return self.add(crate)"),
    ("Shelf.put", "import depot\n return depot.Shelf.put(self, crate)"),
    ("ColdShelf.put", "return super().put(crate)"),
    ("Shelf.free", "return Shelf.free.fget(self)"),
    ("Shelf.free.setter", "self._places = value"),
    ("Crate.__lt__", "return not self >= other"),  # which `total_ordering` derives from it
    ("Crate.__hash__", "return 1"),
    ("Crate.heavier", "return Crate(self.label, self.weight + by)"),
    ("Ticket.use", "self._uses.append(gate)\n return True"),
    ("heaviest", "return crates[0] if crates else None"),
]


def is_passed(masked, code, sandbox):
    """A test whose output is long takes that from the reference."""

    async def judge(sandbox):
        tests = await prepare_tests(masked.task, masked.program(masked.code), sandbox)
        return not tests.flaw and (await tests.run(masked.program(code), sandbox)).passed

    return asyncio.run(judge(Awaited(sandbox)))


@pytest.mark.parametrize(("samples", "passes"), [(RIGHT, True), (WRONG, False)])
def test_right_programs_pass_and_those_that_borrow_or_slip_fail(tasks, sandbox, samples, passes):
    for name, body in samples:
        masked = PYTHON.mask_task(tasks[name], Masking.FUNCTIONS)
        code = masked.extract_code(f"```python\n{masked.signature}\n {body}\n```")
        assert code.startswith("def func(")
        assert is_passed(masked, code, sandbox) is passes, body


@pytest.mark.parametrize("masking", [Masking.NONE, Masking.ALL])
def test_each_reference_passes_however_it_is_masked(tasks, sandbox, masking):
    for task in tasks.values():
        masked = PYTHON.mask_task(task, masking)
        assert is_passed(masked, masked.code, sandbox), task.id


def test_check_takes_a_method_as_a_body_a_function_or_a_class(project, made, tmp_path):
    body = "return len(self.__crates)"
    samples = [
        {"completion": f"    {body}"},
        {"solution": f"def __len__(self): {body}"},
        {"solution": f"class Shelf:\n def __len__(self): return self._n()\n def _n(self): {body}"},
        {"solution": "def __len__(self): return 0"},
    ]
    rows = [{"task_id": "depot.stock.Shelf.__len__", **each} for each in samples]
    solutions = write_lines(tmp_path / "samples.jsonl", rows)
    found = json_from("check", project / "tasks.jsonl", "--solutions", solutions, "--verbatim")
    assert [each["passed"] for each in found["results"]] == [True, True, True, False]


def test_a_study_gives_a_method_without_a_docstring_the_chain_from_code(
    project, tasks, server, model, tmp_path
):
    lines = (project / "tasks.jsonl").read_text().splitlines()
    wanted = [r for r in map(json.loads, lines) if r["id"].endswith(("__len__", "Shelf.free"))]
    task_file, out = write_lines(tmp_path / "two.jsonl", wanted), tmp_path / "run.jsonl"
    model.script = {"Say exactly": " counts things", "": "\n    return len(self.__crates)"}
    flags = "--server", server.address, "--cycles", 1, "--no-cache"
    summary = json_from(
        "run", task_file, *flags, "--controls", "--out", out, "--sarif", tmp_path / "s"
    )
    assert (summary["metrics"]["round_trip_correctness"]["value"], summary["task_count"]) == (
        0.5,
        2,
    )
    assert summary["metrics"]["pass_at_1"]["count"] == 1
    assert all("class Shelf" in p.message + p.prefill for p, _ in model.calls if "```" in p.message)
    steps = [event.step for event in Run.load(out).events if event.step.HasField("execution")]
    assert {step.content.partition("(")[0] for step in steps} == {"def func"}

    [run] = json.loads((tmp_path / "s").read_text())["runs"]
    assert [each["ruleId"] for each in run["results"]] == [
        "meaning-lost",
        "not-written-from-docstring",
    ]
    place = run["results"][0]["locations"][0]["physicalLocation"]
    source = (project / place["artifactLocation"]["uri"]).read_text().splitlines()
    assert source[place["region"]["startLine"] - 1].strip() == "def free(self):"
    assert "free(shelf0)" in run["results"][0]["message"]["text"]
    assert json_from("score", out, "--server", server.address)["metrics"] == summary["metrics"]
    assert driftloop("report", out, "--sarif", tmp_path / "s").returncode == 0

    from_text = json_from("run", task_file, *flags, "--start", "text", "--out", tmp_path / "text")
    assert "no docstring" in from_text["set_aside"][0]["reason"]


def test_naming_a_member_is_no_quote_but_a_copy_still_is(tasks):
    masked = PYTHON.mask_task(tasks["Shelf.__len__"], Masking.FUNCTIONS)
    prompt = Prompt("", "This function")
    for text, is_copy in {
        "counts `self.__crates`.": False,
        "returns `len(self.__crates)`": True,
    }.items():
        content, quoted = read_explanation(Reply(f" {text}"), prompt, masked.code, masked)
        step = Step(1, Modality.TEXT, content, with_quotes=quoted)
        assert (content == f"This function {text}") is not is_copy
        assert share_copied(masked.code, step, masked, removes_quotes=True) == is_copy
