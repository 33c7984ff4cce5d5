"""Defines what a caller asks of the sandbox, and what comes back."""

from dataclasses import dataclass, field
from enum import StrEnum

from driftloop_sandbox.value import DEFAULT_TOLERANCE, Value

MEBIBYTE = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Limits say what one program may use.

    Attributes:
        cpu_seconds: CPU time for each test, and for loading the program. On WebAssembly it is
            counted in instructions.
        memory_bytes: Address space of the program's process.
        printed_bytes: Standard output and error together, for each test.
        value_bytes: One encoded return value. All values of a run get 64 times this, of which
            all but the first four shares wait in a temporary file.
        timeouts: After this many, the remaining tests are not run.
    """

    cpu_seconds: float = 3.0
    memory_bytes: int = 1024 * MEBIBYTE
    printed_bytes: int = MEBIBYTE
    value_bytes: int = 16 * MEBIBYTE
    timeouts: int = 8


@dataclass(frozen=True)
class Call:
    """A call is a test that calls the entry point once.

    Attributes:
        input: The argument list as source of the program's language, such as `[3, 1], 2`.
        output: The expected value, or source for it. None only records the value.
        tolerance: Absolute tolerance for floats. None compares as `assert a == b` does.
        setup: Source run in the program's process before `input` is evaluated.
        cpu_seconds: Replaces `Limits.cpu_seconds` for this test.
        expression: Source to evaluate in place of the call, in which `candidate` is the function,
            such as `next(candidate(3))`. Statements may come before its last line.
        plain_only: In JavaScript, whether to fail a BigInt, a typed array or a Map, which otherwise
            counts as a number, an array or an object.
    """

    input: str
    output: str | Value | None = None
    tolerance: float | None = DEFAULT_TOLERANCE
    setup: str = ""
    cpu_seconds: float | None = None
    expression: str = ""
    plain_only: bool = False


@dataclass(frozen=True)
class Script:
    """A script is a test whose statements, such as `assert candidate(2) > 1`, pass by finishing.

    They run in a sandboxed process of their own, with randomness seeded. There `candidate`
    forwards each call to the program's process, so the program never sees the script.

    Attributes:
        source: The statements. In C++ they are the body of a function.
        setup: Source run once before them, such as imports and helper functions.
        alias: A second name for `candidate`, bound after `setup`.
        cpu_seconds: Replaces `Limits.cpu_seconds`, for all of this script's calls together.
    """

    source: str
    setup: str = ""
    alias: str = "candidate"
    cpu_seconds: float | None = None


class Status(StrEnum):
    """A status says how one test ended."""

    PASSED = "passed"
    RETURNED = "returned"  # there was no expected value to compare with
    WRONG_VALUE = "wrong_value"
    UNSUPPORTED_VALUE = "unsupported_value"  # the value cannot cross as data
    EXCEPTION = "exception"
    SYNTAX_ERROR = "syntax_error"
    COMPILE_ERROR = "compile_error"  # C++ that does not compile or link
    NO_CODE = "no_code"  # the entry point is not defined
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    OUTPUT_LIMIT = "output_limit"
    FORBIDDEN_CALL = "forbidden_call"
    CRASHED = "crashed"  # the process ended, or wrote something that is not a reply
    NOT_RUN = "not_run"  # skipped, as after more timeouts than Limits.timeouts
    UNAVAILABLE = "unavailable"  # it needs what this sandbox lacks, which is no fault of its own


@dataclass(frozen=True)
class Toolchain:
    """A toolchain is what runs one language's programs on this machine.

    Attributes:
        version: Its name and version, such as "Node.js 20.20.2". Empty if it was not found.
        refusal: Why its programs cannot run, and what to do about it. Empty if they can.
    """

    version: str
    refusal: str = ""


@dataclass(frozen=True)
class Result:
    """A result is the outcome of one test.

    Attributes:
        status: How it ended.
        value: What the program returned, or None if it did not. For a script, the list of
            what its calls returned.
        detail: Why it did not pass, in a line.
        printed: The first 2,000 bytes of what it printed.
        cpu_seconds: CPU time of its calls, as the program's process reported it.
        encoded: The value as it left the sandbox, for `pack_results`. Empty if it is on disk.
    """

    status: Status
    value: Value | None = None
    detail: str = ""
    printed: str = ""
    cpu_seconds: float = 0.0
    encoded: bytes = field(default=b"", repr=False, compare=False)
