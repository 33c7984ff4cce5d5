"""Defines the Language Protocol, which holds all that is particular to one programming language."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from driftloop_sandbox import Value
from driftloop_server.core.files import File
from driftloop_server.core.task import Task, Test
from driftloop_server.core.writing import Writer


class Masking(StrEnum):
    """Masking hides names and comments, which would carry a program's meaning for it."""

    FUNCTIONS = "functions"
    ALL = "all"
    NONE = "none"


class Unusable(StrEnum):
    """These are the reasons why a reply cannot feed the next step."""

    TRUNCATED = "truncated"
    NO_CODE = "no_code"
    SYNTAX_ERROR = "syntax_error"
    NO_TEXT = "no_text"


class UnusableReplyError(Exception):
    """A reply holds no program or description. That is the model's failure, and so a result."""

    def __init__(self, status: Unusable, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class UnfitTaskError(Exception):
    """The task's reference cannot be shown to a model."""


@dataclass(frozen=True)
class Program:
    """A program is source that runs by itself, and the name of the function to call."""

    code: str
    entry_point: str


@dataclass(frozen=True)
class Signature:
    """A signature is a function's header, with the imports and helpers that it may rely on.

    `context` runs with each program. `outline` shows what a scaffold holds, and is never run.
    `given_names` has the names that either defines.
    """

    name: str
    header: str
    context: str = ""
    given_names: frozenset[str] = frozenset()
    outline: str = ""

    def __str__(self) -> str:
        return self.after_outline(f"{self.context}\n\n{self.header}".lstrip())

    def after_outline(self, code: str) -> str:
        """Returns the code as a model is shown it."""
        return f"{self.outline}\n\n{code}" if self.outline else code


@dataclass(frozen=True)
class Shape:
    """A shape is a syntax tree with its names normalised.

    A fragment is one node with its children, in which all variables look alike.
    """

    source: str
    fragments: Counter[tuple[str, ...]]
    branches: int

    @property
    def nodes(self) -> int:
        return self.fragments.total()

    def similarity(self, other: "Shape") -> float:
        """Returns the Dice overlap of the fragments, which takes linear time."""
        shared = (self.fragments & other.fragments).total()
        return 2 * shared / (self.nodes + other.nodes) if shared else 0.0

    def equals(self, other: "Shape") -> bool:
        return self.source == other.source


@dataclass(frozen=True)
class MaskedTask:
    """A masked task is a task as the model sees it.

    `kept` has the names that masking leaves alone. `code` is empty if there is no reference.
    """

    language: "Language"
    task: Task
    text: str
    code: str
    signature: Signature
    masking: Masking = Masking.NONE
    kept: frozenset[str] = frozenset()

    def program(self, code: str) -> Program:
        return Program(code, self.signature.name)

    def written_part(self, code: str) -> str:
        """Returns the code without the context and the headers, which the model was given."""
        return self.language.without_headers(code.removeprefix(self.signature.context))

    def shape(self, code: str) -> Shape | None:
        return self.language.compute_shape(code, self.signature.name, self.signature.given_names)

    def extract_code(self, reply: str, *, truncated: bool = False) -> str:
        """Returns the reply's program, masked as the reference is, or raises UnusableReplyError."""
        program = self.language.extract_program(reply, self.signature, truncated=truncated)
        return self.language.mask_program(program, self)


class Language(Protocol):
    """A language reads and rewrites source, and never runs any.

    Every one passes `tests/conformance/test_languages.py`.
    """

    @property
    def name(self) -> str:
        """Gives the value of a task's `language`, which is also the tag of a code fence."""

    @property
    def title(self) -> str:
        """Gives the name as prompts spell it."""

    @property
    def suffix(self) -> str:
        """Gives the ending of a source file's name."""

    @property
    def aliases(self) -> tuple[str, ...]:
        """Gives its other names, which serve as endings of files too."""

    @property
    def runtime(self) -> str:
        """Gives the sandbox's name for what runs it."""

    @property
    def answer_prefill(self) -> str:
        """Gives code with `$call` in it, after which only the call's value can follow."""

    @property
    def writer(self) -> Writer:
        """Gives what writes values and functions in the language."""

    def tasks_in_source(self, file: File) -> Iterator[tuple[str, Task]]:
        """Yields a task for each documented function, with the place where it starts."""

    def validate_source(self, source: str, field: str) -> None:
        """Raises a BadRequestError that names `field` if the source does not parse."""

    def validate_test(self, test: Test, name: str) -> None:
        """Raises a BadRequestError that holds `name` if the test does not parse."""

    def reference_program(self, task: Task) -> Program:
        """Returns the task's reference with its context, even if it is not valid."""

    def read_signature(self, task: Task) -> Signature:
        """Returns the reference's signature, or a stand-in if the reference has none."""

    def list_parameters(self, signature: Signature) -> list[str]:
        """Returns the names of the parameters in order, but none that the language forbids."""

    def mask_task(self, task: Task, masking: Masking) -> MaskedTask:
        """Hides what `masking` asks for, and keeps the behaviour. It may raise UnfitTaskError."""

    def extract_program(
        self, reply: str, signature: Signature, *, truncated: bool = False
    ) -> Program:
        """Finds the program in a model's reply, or raises UnusableReplyError.

        Of a `truncated` reply it takes only a function that had visibly ended before the cut.
        """

    def program_as_written(self, source: str, task: Task, *, continues: bool) -> Program:
        """Takes a sample as an official harness does. `continues` puts it after the prompt."""

    def fill_scaffold(self, scaffold: str, outline: str, program: Program) -> Program:
        """Puts the program in its place. It raises a BadTaskError if the scaffold has none."""

    def is_same_program(self, first: str, second: str) -> bool:
        """Says whether they differ in nothing but layout, comments and docstrings."""

    def mask_program(self, program: Program, masked: MaskedTask) -> str:
        """Masks a model's program as the task's reference is, or raises UnusableReplyError."""

    def compute_shape(
        self, code: str, entry_point: str, given: Collection[str] = ()
    ) -> Shape | None:
        """Returns the shape of all but the `given` names, or None if the code does not parse."""

    def without_headers(self, code: str) -> str:
        """Removes the header of each function, which any description may quote."""

    def read_literal(self, literal: str) -> Value | None:
        """Returns the value of a literal, or None for any other text. It runs nothing."""

    def literal_for(self, value: Value) -> str | None:
        """Writes the value as a literal on one line, or returns None if it has none."""

    def read_arguments(self, test: Test) -> list[Value] | None:
        """Returns the arguments of a test's call, or None unless all of them are literals."""

    def runnable(self, source: str) -> str:
        """Rewrites a program or statements for the runtime. What does not parse stays as it is."""

    def runnable_values(self, source: str) -> str:
        """Does the same for a test's `input` or `output`."""
