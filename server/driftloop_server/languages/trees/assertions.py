"""Turns a benchmark's assertions into tests that keep their meaning.

One that sets a call against a literal becomes a plain call, whose value is compared outside the
program. Anything else stays a script.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.task import DEFAULT_TOLERANCE, Test
from driftloop_server.languages.policy.statements import defined_names
from driftloop_server.languages.trees.expressions import read_literal
from driftloop_server.languages.trees.grammar import Grammar
from driftloop_server.languages.trees.statements import (
    Statement,
    read_statements,
    write_statements,
)
from driftloop_server.languages.trees.syntax import Node, unwrapped

_ASSERTS = ("assert", "console.assert", "assert.ok")
_ASSERTS_EQUAL = ("assert.strictEqual", "assert.deepStrictEqual")
_ABSOLUTE = ("abs", "fabs", "std::abs", "std::fabs", "Math.abs")
_SERIALISER = ("JSON.stringify",)
_SAME = "issame"  # HumanEval-X's C++ compares containers through a helper of this name
_READS_IN_ORDER = re.compile(r"(\w+(\[\w+\])?\.(size|begin|end|find)|f?abs)")


class Tests(NamedTuple):
    """`setup` is the source that the scripts need first."""

    tests: list[Test]
    setup: str
    tolerance: float


class Expectation(NamedTuple):
    """An expectation is a call's arguments and its value, both as source."""

    input: str
    output: str
    tolerance: float | None = None


def tests_from_program(grammar: Grammar, program: str, entry_point: str, header: str) -> Tests:
    """Returns the tests of a program that asserts, in a function or at its top level.

    An assertion that uses no local variable is a test of its own. The other statements may depend
    on each other, so they stay together, in order, as one.
    """
    statements = read_statements(grammar, program)
    body, setup = _body_and_setup(statements, entry_point)
    if not any(entry_point in _words(statement) for statement in body):
        raise BadTaskError(f"`test` never calls {entry_point[:80]}")
    reader = Assertions(grammar, entry_point, header, _comparisons(setup))
    others = [
        statement for statement in body if not _arguments(statement, _ASSERTS + _ASSERTS_EQUAL)
    ]
    nodes = [node for statement in others for node in statement.walk()]
    local = {each.name.text for node in nodes for each in grammar.declarations(node)}
    local |= {node.text for node in nodes if grammar.declares_by_use(node)}
    leaves = (n.type == "return_statement" for s in others for n in s.walk(grammar.functions))
    is_separable = entry_point not in local and not any(leaves)

    tests, together, tolerance = [], [], None
    for statement in body:
        names = _words(statement)
        if not is_separable or statement in others or names & local or entry_point not in names:
            together.append(statement)
        elif (found := reader.asserted(statement)) and found.tolerance is None:
            tests.append(Test(found.input, found.output, exact=True))
        elif found and found.tolerance == (tolerance := tolerance or found.tolerance):
            tests.append(Test(found.input, found.output))
        else:
            tests.append(Test(script=_script([statement])))
    if any(entry_point in _words(statement) for statement in together):
        tests.append(Test(script=_script(together)))
    return Tests(tests, write_statements(setup), tolerance or DEFAULT_TOLERANCE)


class Assertions:
    """This reads what statements expect of one function.

    `comparisons` has the helpers that compare two values, each with its tolerance.
    """

    def __init__(
        self,
        grammar: Grammar,
        entry_point: str,
        header: str,
        comparisons: Mapping[str, float | None] | None = None,
    ) -> None:
        self._grammar, self._entry_point = grammar, entry_point
        self._returns_truth, self._comparisons = (
            bool(re.search(r"\bbool\s+\w+\s*\(", header)),
            comparisons or {},
        )

    def asserted(self, statement: Node) -> Expectation | None:
        if len(sides := _arguments(statement, _ASSERTS_EQUAL)) >= 2:
            return self._equal(sides[0], sides[1])
        conditions = _arguments(statement, _ASSERTS)
        return self._expected_by(unwrapped(conditions[0])) if conditions else None

    def read_input(self, call: Node) -> str | None:
        """Returns the arguments of a call of the function, if they are all literals."""
        call = unwrapped(call)
        if call.type != "call_expression" or call["function"].text != self._entry_point:
            return None
        arguments = call["arguments"].parts
        if all(read_literal(self._grammar, argument) for argument in arguments):
            return ", ".join(map(_on_one_line, arguments))
        return None

    def _expected_by(self, condition: Node) -> Expectation | None:
        operator = sign.text if (sign := condition.get("operator")) else ""
        if condition.type == "binary_expression":
            left, right = unwrapped(condition["left"]), unwrapped(condition["right"])
            serialised = [*_arguments(left, _SERIALISER), *_arguments(right, _SERIALISER)]
            if operator == "&&" and right.type == "string_literal":  # the assertion's message
                return self._expected_by(left)
            if operator in ("==", "===") and all(
                len(_arguments(side, _SERIALISER)) == 1 for side in (left, right)
            ):
                is_plain = any(map(self._has_one_text, serialised))
                return self._equal(serialised[0], serialised[1]) if is_plain else None
            if operator == self._grammar.strict_equality:
                # Two objects are never the same one, whatever they hold.
                is_object = {left.type, right.type} & {"array", "object", "new_expression"}
                return None if is_object else self._equal(left, right)
            return self._near(left, right) if operator in ("<", "<=") else None
        if len(sides := _arguments(condition, self._comparisons)) == 2:
            return self._equal(sides[0], sides[1], self._comparisons[condition["function"].text])
        is_negated = condition.type == "unary_expression" and operator in ("!", "not")
        given = self.read_input(condition["argument"] if is_negated else condition)
        if self._returns_truth and given is not None:
            return Expectation(given, "false" if is_negated else "true")
        return None

    def _has_one_text(self, literal: Node) -> bool:
        """Says whether it is a literal whose JSON is that of all equal values and of no others.

        The JSON of an object depends on the order of its keys, and `null` is also that of NaN.
        """
        if not (value := read_literal(self._grammar, literal)):
            return False
        pending = [value.data]
        while pending:
            if isinstance(part := pending.pop(), list):
                pending += part
                continue
            is_finite = isinstance(part, float) and math.isfinite(part)
            if not (is_finite or isinstance(part, str | int)):
                return False
        return True

    def _near(self, distance: Node, bound: Node) -> Expectation | None:
        value = read_literal(self._grammar, bound)
        match [unwrapped(argument) for argument in _arguments(distance, _ABSOLUTE)]:
            case [gap] if gap.type == "binary_expression" and gap["operator"].text == "-":
                if value and isinstance(value.data, float) and 0 < value.data < 1:
                    return self._equal(gap["left"], gap["right"], value.data)
        return None

    def _equal(self, one: Node, other: Node, tolerance: float | None = None) -> Expectation | None:
        for call, literal in ((one, other), (other, one)):
            if (given := self.read_input(call)) is None or not (
                value := read_literal(self._grammar, literal)
            ):
                continue
            # Where `==` is all there is, a truth equals a number. Outside the program it does not.
            is_mixed = isinstance(value.data, bool) != self._returns_truth
            if not (is_mixed and self._grammar.strict_equality == "=="):
                return Expectation(given, _on_one_line(literal), tolerance)
        return None


def _body_and_setup(
    statements: Sequence[Statement], entry_point: str
) -> tuple[list[Node], list[Statement]]:
    mains = [
        (statement, function)
        for statement in statements
        if (function := statement.function) and entry_point in statement.reads
        if function.name == "main" or not function.parameters
    ]
    if len(mains) == 1:
        [(main, function)] = mains
        rest = [s for s in statements if s is not main and function.name not in s.reads]
        if not any(entry_point in statement.reads for statement in rest):
            body = function.body.parts
            return (body[:-1] if body[-1].type == "return_statement" else body), rest
    if "main" in defined_names(statements) and not any("main" in s.calls for s in statements):
        raise BadTaskError(f"in `test`, `main` and nothing else must call {entry_point[:80]}")
    # A script is the body of a function, where nothing can be imported.
    imports = [statement for statement in statements if statement.node.type == "import_statement"]
    return [statement.node for statement in statements if statement not in imports], imports


def _comparisons(setup: Sequence[Statement]) -> dict[str, float | None]:
    """Finds the helper that compares containers, unless it does more than read them in order."""
    named = [s for s in setup if s.function and s.function.name == _SAME]
    if len(named) != 1:
        return {}
    nodes = list(named[0].node.walk())
    called = [node["function"].text for node in nodes if node.type == "call_expression"]
    bounds = {n.text for n in nodes if n.type == "number_literal" and n.text != "0"}
    is_near = any(name.endswith("abs") for name in called)
    if not all(map(_READS_IN_ORDER.fullmatch, called)) or len(bounds) != is_near:
        return {}
    return {_SAME: float(bounds.pop().rstrip("fF")) if is_near else None}


def _arguments(node: Node, functions: Collection[str]) -> list[Node]:
    """Returns the arguments if the node is, or consists of, a call of one of those functions."""
    if node.type == "expression_statement" and node.parts:
        node = node.parts[0]
    is_call = node.type == "call_expression" and node["function"].text in functions
    return node["arguments"].parts if is_call else []


def _words(node: Node) -> set[str]:
    return {part.text for part in node.walk() if "identifier" in part.type and not part.children}


def _on_one_line(literal: Node) -> str:
    """Undoes a formatter's line breaks, so that the call can be asked as a question."""
    tokens = (node for node in literal.walk() if not node.children)
    if any("\n" in token.text or token.type == "comment" for token in tokens):
        return literal.text
    joined = re.sub(r"(?<=[\[{(])\s*\n\s*|,?[ \t]*\n\s*(?=[\]})])", "", literal.text)
    return re.sub(r"[ \t]*\n\s*", " ", joined)


def _script(statements: Sequence[Node]) -> str:
    return "\n".join(s.text.removesuffix(";") + ";" for s in statements)
