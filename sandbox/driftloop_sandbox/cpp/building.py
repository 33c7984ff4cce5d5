"""Compiles tests together, and leaves out those that do not compile so that the rest can run."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from driftloop_sandbox import wire
from driftloop_sandbox.cases import Status
from driftloop_sandbox.child import StoppedError
from driftloop_sandbox.cpp.parent import Compiled, CppParent
from driftloop_sandbox.cpp.sources import PROGRAM_FILE, program_alone, with_late_headers

_MAX_ROUNDS = 8
_ERROR = re.compile(r"(?:^|: )(?:fatal |internal compiler )?error: |: Error: |^\S*ld\S*: (?!warn)")
_IN_A_TEST = re.compile(r"test (\d{1,9}):[\d:]+ +(?:required from|in '|error|fatal error)")
_TEST_PLACE = re.compile(r"^test \d+:[\d:]+ ")
_TAKEN_NAME = re.compile(
    rf"(?m)^{PROGRAM_FILE}:[\d:]+ note: (?:previous|old) declaration [^']*'[^'(\[]*?(\w+)[(\[']"
)
# The library's function of such a name may be the better overload, and would silently be called.
_DEFINES_A_LIBRARY_NAME = re.compile(
    r"(?m)^\w[\w:<>, ]{0,80}[ &*](?:gcd|lcm|min|max|minmax|clamp|abs|swap|midpoint|accumulate"
    r"|count|find|search|sort|reverse|rotate|merge|unique|equal|fill|copy|remove|replace|distance"
    r"|reduce|size|pow|sqrt|round|floor|ceil|log|log2|exp|hypot|to_string|is_sorted) ?\("
)
_OUR_FILE = re.compile(r"/proc/self/fd/\d+(:\d+)?: ")


class Built(NamedTuple):
    """This is a library, with the place in it of each test, and why the others are not there."""

    library: bytes
    places: dict[int, int]
    failures: dict[int, str]


class NotCompiledError(StoppedError):
    """There is an error outside the tests."""

    def __init__(self, error: str) -> None:
        super().__init__(Status.COMPILE_ERROR, error)


def compile_source(parent: CppParent, source: str, cpu_seconds: int) -> Compiled:
    """Compiles as if all the standard headers came first, and tries the common ones for speed."""
    if "bits/stdc++.h" not in source:
        compiled = parent.compile(source, cpu_seconds, "common.h")
        if not compiled.errors:
            return compiled
    compiled = parent.compile(source, cpu_seconds, "whole.h")
    if compiled.errors and next(read_errors(compiled.errors))[0] is not None:
        return parent.compile(source, cpu_seconds, "whole.h", all_errors=True)
    return compiled


def compile_program(
    parent: CppParent, code: str, with_calls: Callable[[str], str], cpu_seconds: int
) -> Compiled:
    """Compiles the program after our headers or, if those could change or break it, before them."""
    compiled = compile_source(parent, with_calls(code), cpu_seconds)
    if compiled.errors:
        test, error = next(read_errors(compiled.errors))
        if test is not None or "not declared" in error:  # fewer headers cannot help
            return compiled
    elif "bits/stdc++.h" in code or not _DEFINES_A_LIBRARY_NAME.search(code):
        return compiled
    if parent.compile(program_alone(code), cpu_seconds).errors:
        return compiled
    late = parent.compile(with_calls(with_late_headers(code, ())), cpu_seconds, all_errors=True)
    if taken := sorted(set(_TAKEN_NAME.findall(late.errors))):
        source = with_calls(with_late_headers(code, taken))
        return parent.compile(source, cpu_seconds, all_errors=True)
    return late


def build(
    compile_with: Callable[[Mapping[int, str]], Compiled], forms: Mapping[int, Sequence[str]]
) -> Built:
    """Tries the forms of each test in turn. Raises StoppedError if there can be no library."""
    left = {number: list(each) for number, each in forms.items()}
    first_errors: dict[int, str] = {}
    for _ in range(_MAX_ROUNDS):
        tests = {number: each[0] for number, each in left.items() if each}
        compiled = compile_with(tests)
        if compiled.limit:
            raise StoppedError(*compiled.limit)
        if compiled.library:
            places = {number: place for place, number in enumerate(tests)}
            failures = {n: error for n, error in first_errors.items() if n not in tests}
            return Built(compiled.library, places, failures)
        errors = list(read_errors(compiled.errors))
        if errors[0][0] not in tests:
            raise NotCompiledError(errors[0][1])
        # A test with an open bracket spoils those after it, so then only it is blamed.
        if any(number is None for number, _ in errors):
            errors = errors[:1]
        for number, error in dict(reversed(errors)).items():
            if number is not None and number in tests:
                first_errors.setdefault(number, error)
                del left[number][0]
    raise NotCompiledError(errors[0][1])


def read_errors(printed: str) -> Iterator[tuple[int | None, str]]:
    """Yields at least one error, each with the number of the test that led to it, if one did."""
    test, found = None, False
    for line in printed.splitlines():
        line = line[: 4 * wire.MAX_DETAIL]
        if in_test := _IN_A_TEST.match(line):
            test = int(in_test[1])
        if _ERROR.search(line):
            yield test, _OUR_FILE.sub("", _TEST_PLACE.sub("", line))[: wire.MAX_DETAIL]
            test, found = None, True
    if not found:
        yield None, " ".join(printed[: wire.MAX_DETAIL].split())
