"""A recorded call builds its objects as the project's own test had them."""

import pytest

from processes import json_from

pytestmark = pytest.mark.thorough
CODE = """
import datetime

class Path:
    def __init__(self):
        self._parts = ()

    def _child(self, name):
        child = Path()
        child._parts = (*self._parts, name)
        return child

    def __getattr__(self, name):
        return self._child(name)

class Zone(datetime.tzinfo):
    def __init__(self, hours):
        self._hours = hours

    def utcoffset(self, _):
        return datetime.timedelta(hours=self._hours)

def last(path):
    return path._parts[-1]

def offset(moment):
    return moment.utcoffset().seconds
"""
TESTS = """
import datetime
from mine import Path, Zone, last, offset

def test_both():
    assert last(Path().one.two) == "two"
    assert offset(datetime.datetime(2020, 1, 1, tzinfo=Zone(2))) == 7200
"""


def test_an_object_that_a_factory_changed_or_that_a_date_holds_is_built_again(tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    (tmp_path / "test_mine.py").write_text(TESTS)
    made = json_from("tasks", "mine.py", "--pytest", "--out", "tasks.jsonl", cwd=tmp_path)
    assert {"mine.last", "mine.offset"} <= {task["id"] for task in made["tasks"]}
    written = (tmp_path / "tasks.jsonl").read_text()
    assert ("'two'" in written, "7200" in written) == (True, True)
