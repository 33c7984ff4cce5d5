"""Says why a function did not become a task, and what its author could do about that."""

import ast
import re
from collections import Counter
from collections.abc import Sequence

from driftloop_sandbox import Result, Status
from driftloop_server.own_code.naming import plain_name
from driftloop_server.own_code.trials import FINE, looked_at_the_clock, went_well

_SHOW_A_CALL = "Add a doctest, or a test that calls it with plain data and use --pytest"
NOT_REACHED = f"none of its examples depends on what it does. {_SHOW_A_CALL}"
NOT_REPEATABLE = (
    "it gives other values when asked again, from chance, the clock or state that it keeps. Take "
    "that as an argument"
)
READS_THE_CLOCK = (
    "its results depend on the clock. Take the time as an argument, and give one in an example"
)
NEEDS_ITS_NAME = "it depends on a function's name or docstring, which a study hides"
_BY_STATUS = {
    Status.UNSUPPORTED_VALUE: "its result cannot be compared ({}). Add a doctest that turns "
    "the result into plain data",
    Status.FORBIDDEN_CALL: "it uses files, the network, threads or processes ({}), which the "
    "sandbox forbids. Move its logic to a function that takes data",
    Status.TIMEOUT: "its examples take too long ({}). Add a smaller one",
    Status.OUT_OF_MEMORY: "its examples take too much memory. Add a smaller one",
    Status.OUTPUT_LIMIT: "its results are too large. Add a smaller example",
    Status.UNAVAILABLE: "{}. Make its task on Linux, in the kernel's sandbox",
    Status.WRONG_VALUE: "its doctests do not pass: it {}. Correct them",
}


class SkippedError(Exception):
    """A function cannot become a task. The message says what its author could do about that."""


class NoInputsError(SkippedError):
    """Nothing shows how the function is called. `lack` says what is unknown."""

    def __init__(self, lack: str) -> None:
        super().__init__(f"{lack}. {_SHOW_A_CALL}")
        self.lack = lack


def lacks_inputs(parameter: ast.arg) -> NoInputsError:
    if parameter.annotation is None:
        return NoInputsError(f"its parameter {parameter.arg} has no type hint and no example")
    hint = plain_name(ast.unparse(parameter.annotation))
    return NoInputsError(f"no values of {hint} can be made for its parameter {parameter.arg}")


def lacks_instances(owner: str) -> NoInputsError:
    return NoInputsError(f"no example or type hint shows how a {plain_name(owner)} is built")


def needs(packages: Sequence[str]) -> str:
    return (
        f"it needs {', '.join(packages)}, which the sandbox lacks. If that is pure Python, name it "
        "beside your code"
    )


def without_tests(results: Sequence[Result]) -> str:
    """Gives the commonest cause for which the reference failed its examples."""
    failures = [each for each in results if each.status not in (*FINE, Status.NOT_RUN)]
    if not failures:
        if any(each.status in FINE and not went_well(each) for each in results):
            return "its results hold an address in memory, which no other program could match"
        return f"no input that was tried keeps to its docstring's conditions. {_SHOW_A_CALL}"
    if any(map(looked_at_the_clock, failures)):
        return READS_THE_CLOCK
    [(status, _)] = Counter(each.status for each in failures).most_common(1)
    detail = next(each.detail for each in failures if each.status is status)[:160]
    if absent := re.search(r"the sandbox lacks the package (\w+)", detail):
        return needs([absent[1]])
    if missing := re.search(r"No module named '(\w+)", detail):
        return (
            f"it imports {missing[1]} as it runs, which the sandbox lacks. Keep that import apart"
        )
    other = f"it fails on every input that was tried ({{}}). {_SHOW_A_CALL}"
    return _BY_STATUS.get(status, other).format(detail)
