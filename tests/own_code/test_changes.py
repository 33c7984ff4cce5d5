"""`--since` keeps the functions that differ from a git revision."""

import json
import subprocess

import pytest

from driftloop_server.own_code.making import Making
from driftloop_server.own_code.sources import find_project
from endpoints import completion, doubler, serving
from processes import driftloop, error_from, json_from

BEFORE = """
def same(n: int): return n + 1
def edited(n: int): return n + 2
def _work(n): return n + 3
def _between(n): return _work(n)
def forwarding(n: int): return _between(n)
class Box:
    def same(self): return 1
    def edited(self): return 2
"""


def git(folder, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "a.py").write_text(BEFORE)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Begin"]):
        git(tmp_path, *arguments)
    return tmp_path


def changed(folder):
    return {each.id for each in Making(find_project([str(folder / "src")]), "HEAD").functions}


def test_comments_layout_and_place_are_no_change(repository):
    after = BEFORE.replace("2", "20").replace("3", "30").replace("n + 1", "(n+1)  # one")
    (repository / "src" / "a.py").write_bytes(
        f"# Moved down.\n{after}".replace("\n", "\r\n").encode()
    )
    (repository / "src" / "new file.py").write_text("def new(n: int): return n")
    assert changed(repository) == {"a.edited", "a.forwarding", "a.Box.edited", "new file.new"}


def test_a_file_that_only_moved_has_not_changed(repository):
    git(repository, "mv", "src/a.py", "src/b.py")
    assert changed(repository) == set()


def test_with_no_change_each_command_succeeds_and_leaves_no_stale_finding(repository):
    made = json_from("tasks", "src", "--since", "HEAD", "--out", "t.jsonl", cwd=repository)
    assert (made["functions"], (repository / "t.jsonl").read_text()) == (0, "")
    ran = driftloop("run", "src", "--since", "HEAD", "--sarif", "s.sarif", cwd=repository)
    assert (ran.returncode, "No public function or method differs" in ran.stderr) == (0, True)
    assert json.loads((repository / "s.sarif").read_text())["runs"][0]["results"] == []


@pytest.mark.thorough
def test_a_finding_has_its_path_from_the_root_wherever_the_command_ran(repository):
    (repository / "src" / "a.py").write_text(BEFORE.replace("n + 2", "n + 9"))
    with serving(lambda fields: completion(doubler(fields))) as endpoint:
        flags = "--since=HEAD", f"--model={endpoint.url}#m", "--cycles=1", "--sarif=s.sarif"
        json_from("run", "a.py", *flags, cwd=repository / "src")
    [result] = json.loads((repository / "src" / "s.sarif").read_text())["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("src/a.py", 3)


@pytest.mark.parametrize("revision", ["nowhere", "--output=x", ""])
def test_an_unknown_revision_is_refused(repository, revision):
    flags = f"--since={revision}", "--out", "t"
    assert "knows no commit" in error_from("tasks", "src", *flags, cwd=repository)
