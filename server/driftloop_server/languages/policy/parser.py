"""Defines what the rules need to know of a language's syntax. An adapter makes no choices."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol

from driftloop_server.core.language import Shape, Signature
from driftloop_server.core.task import Task
from driftloop_server.languages.policy.masks import FunctionNames, VariableNames
from driftloop_server.languages.policy.statements import S


@dataclass(frozen=True)
class Code(Generic[S]):
    """Code is what parses of a text. `broken` says why each definition that does not parse fails.

    `is_body` says that the signature's header had to be put before the text.
    """

    statements: list[S]
    broken: Mapping[str, SyntaxError] = field(default_factory=dict)
    is_body: bool = False


class Parser(Protocol[S]):
    """A parser reads and writes one language. A method that takes source may raise SyntaxError."""

    line_comment: str
    long_quotes: Sequence[str]
    """These enclose a string of many lines, in which a fence is only text."""
    builtins: Collection[str]
    """Every program has these names, and one that defines any loses the original."""
    printing_names: Collection[str]
    """These write to the console, which a function may do too."""
    trial_names: Collection[str]
    """These read the console or a file, or start a test runner."""
    cannot_rewrite: tuple[type[Exception], ...]
    """Valid source that is `too_intricate` raises one of these."""
    too_intricate: str

    def read(self, source: str) -> list[S]:
        """Returns the top-level statements."""

    def write(self, statements: Sequence[S]) -> str:
        """Returns their source in that order, with their comments."""

    def write_runnable(self, statements: Sequence[S]) -> str:
        """Does the same, but moves what the language needs to see declared before its use."""

    def looks_like_code(self, text: str) -> bool:
        """Says, without parsing, whether the text may hold a function or a body."""

    def read_whole(self, reply: str, signature: Signature) -> Code[S] | None:
        """Returns the reply's code if it is valid as it stands, and has a function."""

    def repair(
        self, text: str, signature: Signature, *, may_be_body: bool, is_cut: bool
    ) -> Code[S]:
        """Returns what parses of a text with prose or faults in it. It never raises SyntaxError.

        If the text `is_cut` short, a last definition that has not visibly ended counts as broken.
        """

    def is_in_library(self, name: str) -> bool:
        """Says whether a program can call a function of that name without defining it."""

    def count_parameters(self, signature: Signature) -> int: ...

    def write_forwarder(self, signature: Signature, callee: str) -> str:
        """Writes a function with that signature, which passes its arguments on to `callee`."""

    def with_context(self, code: Sequence[S], context: Sequence[S]) -> list[S]:
        """Returns `code`, after those statements of `context` of which it has no other version."""

    def select_needed(
        self, statements: Sequence[S], names: Collection[str], under_test: str
    ) -> list[S]:
        """Returns the statements that bind or change these names, or any that those rely on.

        A statement that calls the function `under_test` only shows it off, whatever that changes.
        """

    def find_shadowing_data(self, statements: Sequence[S], entry_point: str) -> Collection[S]:
        """Returns example data that takes a function's name, as `sum = total([1, 2])` does."""

    def read_reference(self, task: Task) -> tuple[list[S], Signature | None]:
        """Returns the reference with its context, and its signature if it has the function.

        The signature's context gains what the header itself needs.
        """

    def list_input_names(self, task: Task) -> set[str]:
        """Returns the names that the tests' inputs mention outside strings."""

    def list_keyword_arguments(self, task: Task) -> set[str]:
        """Returns the parameters that the tests pass by name."""

    def find_functions(self, code: str) -> FunctionNames: ...

    def find_variables(self, code: str, entry_point: str) -> VariableNames: ...

    def with_function_named(self, code: str, old: str, new: str) -> str:
        """Makes a function callable as `new`, and hides nothing."""

    def measure_shape(self, code: str, entry_point: str) -> Shape:
        """Counts the fragments and branches of code that is already masked."""
