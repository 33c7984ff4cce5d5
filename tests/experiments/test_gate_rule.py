"""What `compare` must not pass, on scripted models that would fool its deciding metric."""

import json

import pytest

from doubling import request, task
from processes import driftloop

RIGHT, WRONG = "\n    return n * 2", "\n    return n * n"
# Its programs agree with the reference on half of the tests, so `drift_code` is only 0.5.
ALWAYS_WRONG = {"def func(n):\n    return": " squares n", "": WRONG}


def tasks(count):
    return [task(id=str(n), text=f"Number {n:02} gives twice n") for n in range(count)]


def failing_from_text(numbers):
    """It always survives a trip from code, and misreads the texts with these numbers."""
    return {f"Number {n:02}": WRONG for n in numbers} | {"n * ": " doubles n", "": RIGHT}


def compared(*arguments):
    finished = driftloop("compare", *arguments, "--json")
    return finished.returncode, json.loads(finished.stdout)


def test_a_model_that_can_no_longer_write_from_text_is_worse(model, other_model, record):
    model.script, other_model.script = failing_from_text([0]), failing_from_text(range(22))
    good = record("good", request(tasks(40), cycles=1))
    broken = record("broken", request(tasks(40), cycles=1, model="other"))
    code, found = compared(good, broken)
    assert (code, found["outcome"], found["metric"]) == (3, "OUTCOME_WORSE", "survival")
    assert "survival_from_text goes from 0.97 to 0.45" in found["reason"]
    assert found["metrics"]["drift_code"]["difference"]["value"] == 0
    assert compared(good, broken, "--metric", "drift_code")[0] == 3
    code, found = compared(good, good, broken)
    standings = [each["standing"] for each in found["candidates"]]
    assert (code, standings) == (3, ["STANDING_WITHIN_MARGIN", "STANDING_WORSE"])
    assert compared(broken, good)[0] == 0


@pytest.mark.parametrize("script", [ALWAYS_WRONG, {"": "\n    return ("}], ids=["wrong", "broken"])
def test_runs_that_fail_every_task_decide_nothing(model, other_model, record, script):
    model.script = other_model.script = script
    one, other = (record(n, request(tasks(8), cycles=1, model=n)) for n in ("scripted", "other"))
    wide = "--margin", 0.4, "--strict"
    assert compared(one, other, *wide, "--metric", "drift_code")[0] == 4
    for second in (other, one):
        code, found = compared(one, second, *wide)
        assert (code, found["outcome"]) == (4, "OUTCOME_INCONCLUSIVE")
        assert "always fails" in found["reason"]
    code, found = compared(one, other, one, *wide)
    assert (code, found["recommendation"]) == (4, "")
    assert {each["standing"] for each in found["candidates"]} == {"STANDING_UNDECIDED"}
    other_model.script = failing_from_text([])
    able = record("able", request(tasks(8), cycles=1, model="other"))
    assert compared(one, able)[1]["outcome"] == "OUTCOME_BETTER"
