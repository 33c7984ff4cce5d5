"""Makes valid Python of one block of a reply, without ever changing what a statement does.

It may add the function's header, mend the first lines' indentation, and drop prose or a broken
statement beside the function.
"""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from driftloop_server.core.language import Signature
from driftloop_server.languages.policy.parser import Code
from driftloop_server.languages.python.outlines import without_outline
from driftloop_server.languages.python.statements import ParsedSource, Statement
from driftloop_server.languages.python.syntax import parse

_CODE_START = re.compile(
    r"(async +)?def +\w+ *\(|class +\w+ *[:(]|@\w|import +[\w.]+ *($|,|as )"
    r"|from +[\w.]+ +import |\w+ *= "
)
_DEFINES = re.compile(r"(?:async +)?(?:def|class) +(\w+)|(\w+) *(?::[^=]*)?= ")
_CONTINUES = re.compile(r"[\s)\]}#]|(else|elif|except|finally)\b|$")
_IMPORT = re.compile(r"import +[\w.]+ *($|,|as |#)|from +[\w.]+ +import ")
_FUNCTION = re.compile(r"^[ \t]*+(?:async +)?def +(\w+)", re.MULTILINE)
_LOOKS_LIKE_CODE = re.compile(r"^[ \t]*+((async +)?def +\w+|return\b)", re.MULTILINE)
_MAX_DROPS = 50


def looks_like_code(text: str) -> bool:
    return bool(_LOOKS_LIKE_CODE.search(text))


def read_whole(reply: str, signature: Signature) -> Code[Statement] | None:
    try:
        code = _read_as_python(reply, signature, may_be_body=True)
    except SyntaxError:
        return None
    return code if any(statement.function for statement in code.statements) else None


def repair(text: str, signature: Signature, *, may_be_body: bool, is_cut: bool) -> Code[Statement]:
    unfinished: dict[str, SyntaxError] = {}
    if is_cut:
        # The last line that starts at the margin starts a statement that may be unfinished.
        margins = re.finditer(r"^[^\s#)\]}]", text, re.MULTILINE)
        end = max((found.start() for found in margins), default=0)
        if function := _FUNCTION.match(text, end):
            unfinished[function[1]] = SyntaxError("the reply ends inside a function")
        text = text[:end]
    try:
        code = _drop_until_valid(text, signature, may_be_body)
    except SyntaxError as error:
        if names := _FUNCTION.findall(text):
            code = Code([], dict.fromkeys(names, error))
        else:
            code = Code([], {signature.name: error}, is_body=True)
    if not looks_like_code(text):
        return replace(code, broken=unfinished)  # what did not parse was only prose
    return replace(code, broken={**code.broken, **unfinished})


def _read_as_python(text: str, signature: Signature, *, may_be_body: bool) -> Code[Statement]:
    """Returns the first reading of the whole text that is valid, or raises SyntaxError.

    The error is that of the reading which got furthest, with its line in `text`.
    """
    failures = []
    for source, is_body in _readings(text, signature, may_be_body):
        try:
            tree = parse(source)
            # Compiling runs nothing, and also catches a `return` outside a function.
            compile(tree, "program", "exec", dont_inherit=True)
        except SyntaxError as error:
            error.lineno = error.lineno or 1
            if is_body:
                error.lineno -= signature.header.count("\n") + 1
            failures.append(error)
        else:
            if signature.outline:
                source = without_outline(source, signature.outline, signature.name)
                tree = parse(source)
            return Code(ParsedSource(source, tree).statements, is_body=is_body)
    raise max(failures, key=lambda error: error.lineno or 0)


def _drop_until_valid(text: str, signature: Signature, may_be_body: bool) -> Code[Statement]:
    """Drops what is not Python until the rest is, or raises SyntaxError."""
    lines = text.split("\n")
    broken: dict[str, SyntaxError] = {}
    for _ in range(_MAX_DROPS):
        try:
            code = _read_as_python("\n".join(lines), signature, may_be_body=may_be_body)
        except SyntaxError as error:
            failure = error
        else:
            return replace(code, broken=broken)
        start = _droppable_line(lines, failure, signature)
        if start is None:
            break
        defined = _DEFINES.match(lines[start])
        if defined:
            broken[defined[1] or defined[2]] = failure
        is_first = not any(line.strip() for line in lines[:start])
        body_may_follow = may_be_body and is_first and not defined
        del lines[start : _next_code_line(lines, start + 1, body_may_follow)]
    raise failure


def _next_code_line(lines: list[str], start: int, body_may_follow: bool) -> int:
    for index in range(start, len(lines)):
        line = lines[index]
        if _CODE_START.match(line) or _IMPORT.match(line.removeprefix(" ")):
            return index
        if body_may_follow and line.startswith(("  ", "\t")):
            return index
    return len(lines)


def _droppable_line(lines: list[str], error: SyntaxError, signature: Signature) -> int | None:
    """Returns the line at which prose, or a broken statement beside the function, starts."""
    index = min(max(0, (error.lineno or 1) - 1), len(lines) - 1)
    is_at_margin = bool(lines[index][:1].strip())
    lacks_a_body = error.msg.startswith("expected an indented block")
    if index and lacks_a_body and is_at_margin and not lines[index].rstrip().endswith(":"):
        index -= 1  # Python reports the line after the header that lacks a body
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
    mended = _without_stray_indentation(lines, code)
    if not (code and may_be_body):
        yield textwrap.dedent(text), False
        if mended:
            yield mended, False
        return
    margin = _indentation(lines[code[0]])
    returns = any(line.startswith((margin + "return", margin + "yield")) for line in lines)
    defines = re.search(rf"^{margin}(async +)?def +{signature.name}\b", text, re.MULTILINE)
    if mended and not defines:
        yield mended, False
    if margin and (returns or not defines):
        yield f"{signature.header}\n{text}", True  # a completion of the prompt
    yield textwrap.dedent(text), False
    if mended and defines:
        yield mended, False
    if defines:  # it is a body only if it returns before it runs on into the function's name
        before = re.split(r"\bdef ", text)[0]
        is_a_body = re.search(r"^[ \t]*(return|yield)\b", before, re.MULTILINE)
    else:
        is_a_body = re.search(r"\b(return|yield)\b", text)
    if not is_a_body:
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


def _without_stray_indentation(lines: list[str], code: list[int]) -> str | None:
    """Moves a program's first line, and the imports after it, to the margin.

    A tokenizer often starts a reply with a space. After the header, ` import math` would be a valid
    body, and the real function would pass for a run-on. `code` has the indices of lines of code.
    """
    if not (code and _CODE_START.match(lines[code[0]].lstrip())):
        return None
    mended = list(lines)
    for index in code:
        if index != code[0] and not _IMPORT.match(lines[index].lstrip()):
            break
        mended[index] = lines[index].lstrip()
    has_definition = any(line.startswith(("def ", "async def ", "class ")) for line in mended)
    return "\n".join(mended) if has_definition and mended != lines else None


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
