"""Says why a function did not become a task, and what its author could do about that."""

import re
from collections import Counter
from collections.abc import Sequence

from driftloop_sandbox import Result, Status
from driftloop_server.own_code.trials import looked_at_the_clock

NO_DOCSTRING = "no docstring says what it does. Add one, in words"
NO_INPUTS = (
    "nothing shows how it is called. Add a doctest or type hints, or test it and use --pytest"
)
NOT_REPEATABLE = (
    "it gives other values when asked again, from chance, the clock or state that it keeps. Take "
    "that as an argument"
)
READS_THE_CLOCK = (
    "its results depend on the clock. Take the time as an argument, and give one in an example"
)
NEEDS_ITS_NAME = "it depends on a function's name or docstring, which a study hides"
_BY_STATUS = {
    Status.UNSUPPORTED_VALUE: "it returns an object or a function ({}). Add a doctest that turns "
    "the result into plain data",
    Status.FORBIDDEN_CALL: "it uses files, the network, threads or processes ({}), which the "
    "sandbox forbids. Move its logic to a function that takes data",
    Status.TIMEOUT: "its examples take too long ({}). Add a smaller one",
    Status.OUT_OF_MEMORY: "its examples take too much memory. Add a smaller one",
    Status.OUTPUT_LIMIT: "its results are too large. Add a smaller example",
    Status.UNAVAILABLE: "{}. Make its task on Linux, in the kernel's sandbox",
    Status.WRONG_VALUE: "its doctests do not pass: it {}. Correct them",
}


def needs(packages: Sequence[str]) -> str:
    return (
        f"it needs {', '.join(packages)}, which the sandbox lacks. If that is pure Python, name it "
        "beside your code"
    )


def without_tests(results: Sequence[Result]) -> str:
    """Gives the commonest cause for which the reference failed its examples."""
    failures = [
        each
        for each in results
        if each.status not in (Status.PASSED, Status.RETURNED, Status.NOT_RUN)
    ]
    if not failures:
        return NO_INPUTS
    if any(map(looked_at_the_clock, failures)):
        return READS_THE_CLOCK
    [(status, _)] = Counter(each.status for each in failures).most_common(1)
    detail = next(each.detail for each in failures if each.status is status)[:160]
    if missing := re.search(r"No module named '(\w+)", detail):
        return (
            f"it imports {missing[1]} as it runs, which the sandbox lacks. Keep that import apart"
        )
    other = "it fails on every input in the sandbox ({}). Add a doctest that needs only plain data"
    return _BY_STATUS.get(status, other).format(detail)
