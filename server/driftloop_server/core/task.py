"""Defines a task and its tests, in the one form that every file format is read into."""

from dataclasses import dataclass, field
from enum import Enum, auto

DEFAULT_TOLERANCE = 1e-6
DEFAULT_LANGUAGE = "python"


@dataclass(frozen=True)
class Test:
    """A test is a call of the function, or else an `expression` or a `script` that calls it."""

    __test__ = False  # not one for pytest to collect

    input: str = ""
    output: str | None = None
    facet: str = ""
    exact: bool = False
    script: str = ""
    expression: str = ""


@dataclass(frozen=True)
class Location:
    file: str
    line: int


@dataclass(frozen=True)
class TestStrength:
    """This mirrors TestStrength in task.proto."""

    __test__ = False

    branch_coverage: float
    mutation_score: float
    mutants: int
    weak: bool


class Benchmark(Enum):
    """Each of these has an official harness that joins a sample and its tests into one file."""

    HUMANEVAL = auto()
    HUMANEVAL_X = auto()
    HUMANEVALPACK = auto()
    MBXP = auto()


@dataclass(frozen=True)
class OfficialTest:
    """This is the source that a benchmark's harness puts after a sample."""

    benchmark: Benchmark
    source: str


@dataclass(frozen=True, kw_only=True)
class Task:
    """A task is a function's text, reference and tests. Its fields mirror Task in task.proto."""

    id: str
    text: str
    code: str
    entry_point: str
    tests: tuple[Test, ...]
    context: str = ""
    tolerance: float = DEFAULT_TOLERANCE
    script_setup: str = ""
    input_setup: str = ""
    features: tuple[str, ...] = ()
    language: str = DEFAULT_LANGUAGE
    defined_at: Location | None = None
    test_strength: TestStrength | None = None
    scaffold: str = ""
    marks: tuple[str, ...] = ()
    # What its benchmark's harness puts before a completion, and after it. Only `check` needs
    # these, so no message or run file holds them.
    official_prompt: str | None = field(default=None, compare=False)
    official_test: OfficialTest | None = field(default=None, compare=False)
    # Its reader wrote the tests' source from data, so that need not be parsed to be validated.
    tests_are_well_formed: bool = field(default=False, compare=False)

    @property
    def has_text(self) -> bool:
        return bool(self.text.strip())

    @property
    def is_own_code(self) -> bool:
        """Says whether it was made from a user's function, whose signature shows its decorators."""
        return self.defined_at is not None
