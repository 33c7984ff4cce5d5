"""Writes a generated function in a language with braces, from its table of operations.

The table has templates, in which `$a` and `$b` are operands, `$k` is the parameter as a literal and
`$bare` is the same without quotes. A template is an expression, or statements on one line that
begin with `$set =` and leave their result in `$r`.

- `[plain]` has every operation as it is commonly written, and `[loop]` has those that differ when
  they are written with loops.
- `[each]`, `[keep]`, `[count]` and `[total]` apply another operation, `$item`, to each `v` of type
  `$of`.
- `[machines]` has each state machine's condition and two changes of `$s`, for `[machine]`.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import Template
from typing import NamedTuple

from driftloop_server.core.writing import STRING, OperationWriter, Parameters, Type

_CHARACTER = Type("char")
_BREAK = re.compile(r"[()]|;(?= )| \{(?= )| \} else \{| \}")


class OperationUse(NamedTuple):
    operation: str
    operands: Parameters
    k: int | str | None = None


class Assignment(NamedTuple):
    """With a `condition` that is false, `otherwise` gives the value."""

    name: str
    type: Type
    use: OperationUse
    condition: OperationUse | None = None
    otherwise: OperationUse | None = None


@dataclass(frozen=True)
class Renderer:
    """`style` is "plain", "loop" or "helpers"."""

    writer: OperationWriter
    style: str

    def program(self, name: str, parameters: Parameters, steps: Sequence[Assignment]) -> str:
        """Writes a function that returns the last step's value."""
        helpers: list[str] = []
        function = self._function(name, parameters, steps, helpers)
        return self.writer.program([*helpers, function])

    def _function(
        self, name: str, parameters: Parameters, steps: Sequence[Assignment], helpers: list[str]
    ) -> str:
        lines = [line for step in steps for line in self._lines(step, step is steps[-1], helpers)]
        return self.writer.function(name, parameters, steps[-1].type, "\n".join(lines))

    def _lines(self, step: Assignment, is_last: bool, helpers: list[str]) -> Iterator[str]:
        first = self._source(step.use, step, helpers)
        if step.condition and step.otherwise:
            condition = self._source(step.condition, step, None)
            branches = first, self._source(step.otherwise, step, helpers)
            then, otherwise = (self._statements(each, step.name) for each in branches)
            yield f"{self.writer.declaration(step.name, step.type, is_constant=False)};"
            yield f"if ({condition}) {{\n{textwrap.indent(then, self.writer.indent)}"
            yield f"}} else {{\n{textwrap.indent(otherwise, self.writer.indent)}\n}}"
        elif is_last and not first.startswith("\0"):
            yield f"return {first};"
            return
        else:
            is_constant = not re.search(rf" {step.name} [-+*]?= ", first)
            target = self.writer.declaration(step.name, step.type, is_constant=is_constant)
            yield self._statements(first, target)
        if is_last:
            yield f"return {step.name};"

    def _source(self, use: OperationUse, step: Assignment, helpers: list[str] | None) -> str:
        """Returns an expression, or statements in which a null character stands for `$set`."""
        names = [name for name, _ in use.operands]
        if self.style == "helpers" and helpers is not None:
            own = [(name, type_) for name, (_, type_) in zip("xy", use.operands, strict=False)]
            body = [Assignment("result", step.type, use._replace(operands=own))]
            name = f"step_{len(helpers) + 1}"
            helpers.append(Renderer(self.writer, "plain")._function(name, own, body, []))
            return f"{name}({', '.join(names)})"
        values = dict(zip("ab", names, strict=False)) | {"set": "\0", "r": step.name}
        values |= {"k": self.writer.literal(use.k), "bare": str(use.k)}
        return Template(self._template(use)).substitute(values)

    def _template(self, use: OperationUse) -> str:
        table = self.writer.operations
        name = use.operation
        style = "loop" if self.style == "loop" else "plain"
        if found := table[style].get(name) or table["plain"].get(name):
            return str(found)
        operand = use.operands[0][1]
        item = _CHARACTER if operand == STRING else operand.parts[0]
        parts = {"of": self.writer.type_name(item) if item != _CHARACTER else item.name}
        if name in table["machines"]:
            kind = "machine"
            state = "$r" if style == "loop" else "s"
            changes = (re.sub(r"\$s\b", state, each) for each in table["machines"][name])
            parts |= dict(zip(("condition", "then", "otherwise"), changes, strict=True))
        else:
            kind, _, inner = name.partition("_")
            parts["item"] = re.sub(r"\$a\b", "v", table["plain"][inner])
        return Template(table[kind][style]).safe_substitute(parts)

    def _statements(self, source: str, target: str) -> str:
        """Assigns to `target`, with each statement on a line of its own."""
        if not source.startswith("\0"):
            return f"{target} = {source};"
        source = source.replace("\0", target)
        lines = []
        start = 0
        depth = parentheses = 0
        # No parameter holds these marks, so none can be inside a literal.
        for found in _BREAK.finditer(source):
            mark = found[0].strip()
            if mark == "(":
                parentheses += 1
            elif mark == ")":
                parentheses -= 1
            if parentheses or mark in "()":
                continue
            line = source[start : found.start()].strip() + {";": ";", "{": " {"}.get(mark, "")
            if line:
                lines.append(self.writer.indent * depth + line)
            if mark.startswith("}"):
                depth -= 1
                lines.append(self.writer.indent * depth + mark)
            if mark.endswith("{"):
                depth += 1
            start = found.end()
        if rest := source[start:].strip():
            lines.append(rest)
        return "\n".join(lines)
