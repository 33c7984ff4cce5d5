"""A package becomes tasks, which judge programs as the package's own functions would."""

import json
import shutil

import pytest

from driftloop_server.core.files import File
from driftloop_server.core.language import Masking
from driftloop_server.languages import language_named
from driftloop_server.tasks.reader import read_tasks
from folders import CASES
from processes import driftloop, error_from, json_from, write_lines
from running import execution_of

pytestmark = [pytest.mark.thorough, pytest.mark.xdist_group("own code")]
SHOP = CASES / "shop"
PYTEST = "--pytest", "--pytest-args", "tests/suite.py"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = shutil.copytree(SHOP, tmp_path_factory.mktemp("own") / "project")
    (folder / "a_package_that_is_absent.py").write_text("")  # pytest can import it
    return folder


@pytest.fixture(scope="module")
def made(project):
    return json_from("tasks", "shop", *PYTEST, "--out", "tasks.jsonl", cwd=project)


@pytest.fixture(scope="module")
def tasks(project, made):
    lines = (project / "tasks.jsonl").read_text().splitlines()
    return {task["id"].split(".", 2)[2]: task for task in map(json.loads, lines)}


def verdicts(project, tmp_path, *samples):
    rows = [{"task_id": f"shop.prices.{name}", "solution": code} for name, code in samples]
    solutions = write_lines(tmp_path / "samples.jsonl", rows)
    found = json_from("check", project / "tasks.jsonl", "--solutions", solutions)
    return [each["passed"] for each in found["results"]]


def test_each_kind_of_function_becomes_a_task_whose_reference_passes(project, made, tasks):
    kinds = "gross", "instalments", "cheapest", "discount", "drop_free", "Money.split", "slug"
    assert tasks.keys() == {*kinds, "band", "undocumented"}
    assert all(len(tasks[name]["tests"]) >= 20 for name in kinds)
    assert json_from("check", project / "tasks.jsonl")["passed_count"] == len(tasks)
    assert tasks["gross"]["defined_at"] == {"file": "shop/prices.py", "line": 19}
    assert not list(project.rglob(".hypothesis")) + list(project.rglob("__pycache__"))


def test_each_skipped_function_has_its_reason(made):
    reasons = {each["id"].rpartition(".")[2]: each["reason"] for each in made["skipped"]}
    causes = {"lucky": "chance", "scale": "amount has no type hint and no example"}
    causes |= {"translated": "needs a_package_that_is_absent", "saved": "files"}
    assert reasons.keys() == causes.keys()
    assert all(cause in reasons[name] for name, cause in causes.items())
    assert [each for each in made["warnings"] if "slug" in each and "'stale'" in each]


def test_no_example_and_no_copy_of_the_function_is_shown(tasks):
    assert not [name for name, task in tasks.items() if ">>>" in task["text"] + task["code"]]
    assert "_discount" in tasks["discount"]["code"]
    assert "discount" not in tasks["discount"].get("context", "")
    assert "divmod" not in tasks["Money.split"]["context"] + tasks["Money.split"]["scaffold"]


@pytest.mark.parametrize("masking", Masking)
def test_a_model_that_writes_only_the_body_keeps_the_decorator(project, tasks, sandbox, masking):
    task = read_tasks(File("tasks", project / "tasks.jsonl"))[0]
    masked = language_named("python").mask_task(task, masking)
    _, _, body = masked.code.partition(masked.signature.header)
    assert masked.signature.header.startswith("@")
    code = masked.extract_code(f"```python\n{masked.signature}{body}")
    assert execution_of(masked.program(code), task, sandbox).passed


def test_right_programs_pass_and_those_that_borrow_or_slip_fail(project, tasks, tmp_path):
    right = [
        (
            "instalments",
            "import itertools\ndef instalments(first, step): return itertools.count(first, step)",
        ),
        ("drop_free", "def drop_free(p):\n    while p and min(p) <= 0: p.remove(min(p))"),
        ("Money.split", "def split(cents): return cents // 100, cents % 100"),
    ]
    wrong = [
        ("gross", "def gross(amount, kind): return with_tax(amount, kind)"),
        ("gross", "def gross(amount, kind):\n    import shop\n    return shop.gross(amount, kind)"),
        ("discount", "def discount(amount, percent): return _discount(amount, percent)"),
        ("Money.split", "def split(cents): return Money.split(cents)"),
        ("instalments", "def instalments(first, step): yield from (10, 15, 20)"),
        ("drop_free", "def drop_free(prices): pass"),
        ("cheapest", "def cheapest(items, key): return min(items, key=key, default=None)"),
    ]
    assert verdicts(project, tmp_path, *right, *wrong) == [True] * 3 + [False] * 7


def test_tests_that_miss_a_branch_are_weak_and_can_be_left_out(project, tasks):
    weak = [name for name, task in tasks.items() if task["test_strength"]["weak"]]
    assert weak == ["undocumented", "band"]  # the first only returns its argument
    strength = tasks["band"]["test_strength"]
    assert (strength["branch_coverage"], strength["mutation_score"] < 0.5) == (0.5, True)
    assert json_from("check", project / "tasks.jsonl", "--skip-weak")["count"] == len(tasks) - 2


@pytest.mark.slow
def test_the_same_code_gives_the_same_tasks_to_any_command(project, tasks, tmp_path):
    [task] = json_from("check", "shop/text.py", "--limit", 1, cwd=project)["results"]
    assert task["task_id"] == "shop.text.slug"
    json_from("tasks", "shop.text", "--out", tmp_path / "again.jsonl", cwd=project)
    assert json.loads((tmp_path / "again.jsonl").read_text().splitlines()[0]) == tasks["slug"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hint", "test", "seconds", "warning"),
    [("", "assert False", 300, "1 failed"), (": int", "time.sleep(600)", 1, "stopped after 1 s")],
)
def test_a_suite_that_fails_or_hangs_leaves_the_tasks_that_can_be_made(
    tmp_path, hint, test, seconds, warning
):
    (tmp_path / "mine.py").write_text(f"def twice(n{hint}):\n 'Doubles.'\n return 2 * n")
    (tmp_path / "broken.py").write_text("x = 1\ndef (:\n")
    (tmp_path / "test_it.py").write_text(f"import mine, time\ndef test():\n mine.twice(4)\n {test}")
    flags = "--pytest", "--pytest-seconds", seconds, "--out", "t"
    made = json_from("tasks", ".", *flags, cwd=tmp_path)
    assert [task["id"] for task in made["tasks"]] == ["mine.twice"]
    unread, untested = made["warnings"]
    assert ("broken.py, line 2" in unread, warning in untested) == (True, True)


def test_without_pytest_nothing_of_the_users_runs_here(tmp_path):
    (package := tmp_path / "noisy").mkdir()
    source = f"open({str(tmp_path / 'ran')!r}, 'w')\ndef f(n: int):\n 'Adds one.'\n return n + 1"
    (package / "__init__.py").write_text(source)
    assert json_from("tasks", "noisy", "--out", "t", cwd=tmp_path)["task_count"] == 1
    assert not (tmp_path / "ran").exists()


def test_what_cannot_give_tasks_is_refused_in_a_line(tmp_path):
    (kept := tmp_path / "kept.jsonl").write_text('{"id": "mine"}')
    assert "--force" in error_from("tasks", SHOP, "--out", kept)
    assert "--python" in error_from("tasks", "no_such_package", "--out", tmp_path / "t")
    assert "call the originals" in error_from("tasks", "textwrap", "--out", tmp_path / "t")
    assert "no Python source" in error_from("tasks", tmp_path, "--out", tmp_path / "t")
    assert driftloop("check", "absent.jsonl").returncode == 2


@pytest.mark.thorough
def test_a_seed_gives_the_same_tests_whatever_other_source_is_loaded(tmp_path):
    (tmp_path / "echo.py").write_text(
        'def f(n):\n """Adds 1.\n\n >>> f(450)\n 451\n """\n return n + 1'
    )
    (tmp_path / "site").mkdir()
    literals = list(range(101, 500))
    (tmp_path / "site" / "sitecustomize.py").write_text(f"LITERALS = {literals}")
    for name, env in (("plain", {}), ("loaded", {"PYTHONPATH": str(tmp_path / "site")})):
        json_from("tasks", "echo.py", "--out", name, cwd=tmp_path, env=env)
    assert (tmp_path / "plain").read_text() == (tmp_path / "loaded").read_text()
