"""One task, and a script under which it decays in a way that can be worked out on paper."""

import pytest

from driftloop import messages as m

TEXT, CODE = m.MODALITY_TEXT, m.MODALITY_CODE
DOUBLE = m.Task(
    id="double",
    text="This function doubles n",
    code="def double(n):\n    '''Twice n.'''\n    return n * 2  # even",
    entry_point="double",
    tests=[m.Test(input=str(n)) for n in (0, 2, 3, 777)],
)
# Doubling decays into squaring, which agrees on 0 and 2, and then into zero, which stays.
DECAY = {
    "doubles": "\n    return n * 2",
    "n * 2": " squares n",
    "squares": "\n    return n * n",
    "n * n": " returns zero",
    "zero": "\n    return 0",
    "return 0": " returns zero",
}


def task(**changes):
    result = m.Task()
    result.CopyFrom(DOUBLE)
    for field in changes:
        result.ClearField(field)
    result.MergeFrom(m.Task(**changes))
    return result


def request(tasks=(DOUBLE,), starts=(), repeats=None, controls=False, **options):
    return m.RunStudyRequest(
        task_set=m.TaskSet(tasks=tasks),
        starts=starts,
        repeats=repeats,
        controls=controls,
        options=m.Options(no_cache=True, **options),
    )


def of_kind(events, kind):
    return [getattr(event, kind) for event in events if event.HasField(kind)]


def values(estimates):
    return pytest.approx([estimate.value for estimate in estimates])
