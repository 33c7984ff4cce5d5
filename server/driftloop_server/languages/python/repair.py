"""Makes valid Python of one block of a reply, without ever changing what a statement does.

It may add the function's header, mend the first line's indentation, and drop prose or a broken
statement that the function does not need, such as one that the token limit cut off.
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from driftloop_server.core.language import Signature
from driftloop_server.languages.python.module import Module
from driftloop_server.languages.python.syntax import functions_in, parse

_CODE_START = re.compile(
    r"(async +)?def +\w+ *\(|class +\w+ *[:(]|@\w|import +[\w.]+ *($|,|as )"
    r"|from +[\w.]+ +import |\w+ *= "
)
_DEFINES = re.compile(r"(?:async +)?(?:def|class) +(\w+)|(\w+) *(?::[^=]*)?= ")
_CONTINUES = re.compile(r"[\s)\]}#]|(else|elif|except|finally)\b|$")
_MAX_DROPS = 50


class Code(NamedTuple):
    """This is valid Python. `is_body` says that the header was added to it."""

    source: str
    tree: ast.Module
    is_body: bool = False


def as_python(text: str, signature: Signature, *, may_be_body: bool = True) -> Code:
    """Returns the first reading of the whole text that is valid, or raises SyntaxError.

    The error is that of the reading which got furthest, with its line in `text`.
    """
    failures = []
    for source, is_body in _readings(text, signature, may_be_body):
        try:
            # Compiling runs nothing, and also catches a `return` outside a function.
            compile(tree := parse(source), "program", "exec", dont_inherit=True)
        except SyntaxError as error:
            error.lineno = (error.lineno or 1) - is_body * (signature.header.count("\n") + 1)
            failures.append(error)
        else:
            return Code(source, tree, is_body)
    raise max(failures, key=lambda error: error.lineno or 0)


def repaired(text: str, signature: Signature, *, may_be_body: bool = True) -> Code:
    """Drops what is not Python until the rest is, or raises SyntaxError."""
    lines = text.split("\n")
    lost: dict[str, SyntaxError] = {}
    for _ in range(_MAX_DROPS):
        try:
            code = as_python("\n".join(lines), signature, may_be_body=may_be_body)
            break
        except SyntaxError as error:
            if (start := _droppable_line(lines, error, signature)) is None:
                raise
            if defined := _DEFINES.match(lines[start]):
                lost[defined[1] or defined[2]] = error
            is_first = may_be_body and not any(line.strip() for line in lines[:start])
            resumes = (
                index
                for index in range(start + 1, len(lines))
                if _CODE_START.match(lines[index])
                or (is_first and not defined and lines[index].startswith(("  ", "\t")))
            )
            lines[start : next(resumes, len(lines))] = []
            failure = error
    else:
        raise failure
    has_function = any(function.name == signature.name for function in functions_in(code.tree))
    missed = Module(code.tree.body).unbound([signature.name]) if lost else set()
    for name, cause in lost.items():
        if name in missed - signature.given_names or not has_function:
            raise cause
    return code


def _droppable_line(lines: list[str], error: SyntaxError, signature: Signature) -> int | None:
    """Returns the line at which prose, or a broken statement beside the function, starts."""
    index = min(max(0, (error.lineno or 1) - 1), len(lines) - 1)
    if index and error.msg.startswith("expected an indented block") and lines[index][:1].strip():
        index -= not lines[index].rstrip().endswith(":")  # the fault is the header's, before it
    start = next((at for at in range(index, -1, -1) if not _CONTINUES.match(lines[at])), None)
    if start is None or lines[start].startswith("return"):
        return None
    if start == index and not _CODE_START.match(lines[start]):
        return start
    header = re.compile(rf"(async +)?def +{signature.name}\b")
    before, after = lines[:start], lines[start + 1 :]
    follows_function = any(map(header.match, before)) or (
        not header.match(lines[start])
        and any(line.lstrip().startswith("return") and line[0].isspace() for line in before)
    )
    is_body = next((line for line in before if line.strip()), "")[:1].isspace()
    return start if follows_function or is_body or any(map(header.match, after)) else None


def _readings(text: str, signature: Signature, may_be_body: bool) -> Iterator[tuple[str, bool]]:
    """Yields each way to take the text, likeliest first. None changes its number of lines."""
    lines = text.split("\n")
    code = [at for at, line in enumerate(lines) if line.strip() and line.lstrip()[0] != "#"]
    if not (code and may_be_body):
        yield textwrap.dedent(text), False
        return
    margin = _indentation(lines[code[0]])
    returns = any(line.startswith((margin + "return", margin + "yield")) for line in lines)
    defines = re.search(rf"^{margin}(async +)?def +{signature.name}\b", text, re.MULTILINE)
    if margin and (returns or not defines):
        yield f"{signature.header}\n{text}", True  # a completion of the prompt
    yield textwrap.dedent(text), False
    before = re.split(r"\bdef ", text)[0] if defines else text  # a body may run on into the name
    if not re.search(
        r"^[ \t]*(return|yield)\b" if defines else r"\b(return|yield)\b", before, re.M
    ):
        return
    if not margin:
        yield f"{signature.header}\n{textwrap.indent(text, '    ')}", True
    # Chat APIs strip the first line's indentation, and tokenizers add or drop a space there.
    others = [found for at in code[1:] if (found := _indentation(lines[at]))]
    for indentation in dict.fromkeys([min(others, key=len, default="    "), "    "]):
        lines[code[0]] = indentation + lines[code[0]].lstrip()
        yield "\n".join([signature.header, *lines]), True
    if "\t" in text:
        tabless = (_indentation(line).expandtabs(4) + line.lstrip() for line in text.split("\n"))
        yield "\n".join([signature.header, *tabless]), True


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
