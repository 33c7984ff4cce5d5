"""Markdown and JUnit XML for a CI system."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from doubling import DECAY, request, task
from driftloop_server.present.document import Answer, Case, Table, printable
from driftloop_server.present.junit import to_junit
from driftloop_server.present.markdown import to_markdown
from folders import ROOT
from processes import driftloop, write_lines

FAITHFUL = {"n * 2": " doubles n", "": "\n    return n * 2"}
NAMES = st.text("a_*|`<>&[]()!#\\~-1. \n\0]]>@$:/", min_size=1).filter(lambda name: name.strip(" "))


def written(tmp_path, *command):
    page, xml = tmp_path / "result.md", tmp_path / "result.xml"
    code = driftloop(*command, "--markdown", page, "--junit", xml).returncode
    cases = ElementTree.parse(xml).findall("testsuite/testcase")
    return code, page.read_text(), [[child.tag for child in case] for case in cases]


@given(NAMES)
@example("-")
@example("---")
@example("1.")
def test_any_name_stays_text(name):
    table = Table("a")
    table.add(name)
    document = [Answer(name, [name]), table, Case(name, "failure", name)]
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(to_markdown(document))
    inline = [token.children for token in tokens if token.type == "inline"]
    shown = printable(name).strip()
    assert [[(part.type, part.content) for part in parts] for parts in inline] == [
        [("text", text)] for text in (shown, shown, "a", shown)
    ]
    failure = ElementTree.fromstring(to_junit(document, "check")).find(".//failure")
    assert failure.get("message") == printable(name)


def test_check_has_a_case_for_each_program(tmp_path):
    row = {"id": "a|b", "text": "t", "code": "def f(): return 1", "entry_point": "f"}
    tasks = write_lines(tmp_path / "tasks.jsonl", [row | {"tests": [{"input": ""}]}])
    samples = [{"task_id": "a|b", "solution": f"def f(): return {n}"} for n in (1, 2)]
    check = "check", tasks, "--solutions", write_lines(tmp_path / "samples.jsonl", samples)
    code, page, cases = written(tmp_path, *check)
    assert (code, cases) == (0, [[], ["failure"]])
    assert "| a\\|b (sample 2) | wrong value | test 1: returned 2, expected 1 |" in page
    assert "would lose" in driftloop(*check, "--junit", tasks).stderr


@pytest.mark.thorough
def test_compare_fails_its_case_exactly_when_it_fails(model, other_model, record, tmp_path):
    model.script, other_model.script = FAITHFUL, DECAY
    tasks = [task(id=str(n)) for n in range(8)]
    good, bad = (record(name, request(tasks, model=name)) for name in ("scripted", "other"))
    other_model.script = FAITHFUL
    unsure = record("unsure", request(tasks, model="other"))
    code, page, cases = written(tmp_path, "compare", good, bad)
    assert (code, cases, page.startswith("## B (other) is worse than A (scripted).")) == (
        3,
        [["failure"]],
        True,
    )
    assert written(tmp_path, "compare", good, unsure)[::2] == (0, [["skipped"]])
    assert written(tmp_path, "compare", good, unsure, "--strict")[::2] == (4, [["failure"]])
    assert written(tmp_path, "compare", good, unsure, bad)[::2] == (3, [["skipped"], ["failure"]])


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_in_the_docs_is_valid():
    page = (ROOT / "docs" / "sweep.md").read_text()
    [workflow] = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    checked = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")
