"""Finds the program in a reply, as models really write them."""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator

from driftloop_server.core.language import Program, Signature, Unusable, UnusableReplyError
from driftloop_server.core.reasoning import without_reasoning
from driftloop_server.languages.python.demonstrations import without_demonstrations
from driftloop_server.languages.python.signature import with_context
from driftloop_server.languages.python.syntax import (
    CANNOT_REWRITE,
    TOO_INTRICATE,
    Function,
    globals_of,
    is_string,
    parse,
)

_FENCE = re.compile(r"([ \t]*)(`{3,}|~{3,})[ \t]*([\w+#.-]*)[^`]*")
_PYTHON_TAGS = ("", "py", "py3", "python", "python3")
_CODE_START = re.compile(
    r"(async +)?def +\w+ *\(|class +\w+ *[:(]|@\w|import +[\w.]+ *($|,|as )"
    r"|from +[\w.]+ +import |\w+ *= "
)
_MAX_PROSE_RUNS = 50


def program_in(reply: str, signature: Signature) -> Program:
    """Returns the reply's program, with the signature's context and without demonstrations."""
    reply = reply.replace("\r\n", "\n").replace("\r", "\n")
    try:
        code = _as_written(reply, signature) or _extracted(without_reasoning(reply), signature)
        entry_point = _entry_point(parse(code), signature)
        code = with_context(code, signature.context)
        code = without_demonstrations(code, entry_point, signature.given_names)
    except SyntaxError as error:
        raise UnusableReplyError(Unusable.SYNTAX_ERROR, f"SyntaxError: {error.msg}") from None
    except CANNOT_REWRITE:
        raise UnusableReplyError(Unusable.SYNTAX_ERROR, TOO_INTRICATE) from None
    return Program(code, entry_point)


def _as_written(text: str, signature: Signature) -> str | None:
    """Returns the whole text as code if it is valid Python with a function, and None otherwise.

    It is taken whole even if one of its strings holds a fence or a tag.
    """
    try:
        code = _completed(text, signature)
        return code if _functions(parse(code)) else None
    except SyntaxError:
        return None


def _extracted(answer: str, signature: Signature) -> str:
    """Joins the blocks that parse, so that a later version of a function replaces an earlier."""
    outside, blocks = _split_at_fences(answer)
    pieces: list[str] = []
    failure = None
    for index, block in enumerate([*blocks, outside]):
        if index == len(blocks) and any(_functions(parse(piece)) for piece in pieces):
            break  # text outside the fences counts only if they hold no function
        try:
            piece = _without_prose(block, signature, whole=not pieces)
        except SyntaxError as error:
            looks_like_code = re.search(r"^[ \t]*(def +\w+|return\b)", block, re.MULTILINE)
            failure = failure or (error if looks_like_code else None)
            continue
        if not _only_stubs(parse(piece)):
            pieces.append(piece)
    code = "\n\n".join(pieces)
    defined = {function.name for function in _functions(parse(code))}
    if failure and signature.name not in defined:
        raise failure
    return code


def _split_at_fences(text: str) -> tuple[str, list[str]]:
    """Returns the text before the first fence, and the Python blocks. The last may be unclosed."""
    lines = text.split("\n")
    blocks: list[list[str]] = []
    opening: re.Match[str] | None = None
    current: list[str] = []
    outside = current
    for line in lines:
        fence = _FENCE.fullmatch(line.rstrip())
        if opening is None and (fence := fence or _FENCE.fullmatch(_from_inline_fence(line))):
            opening, current = fence, []
            if fence[3].lower() in _PYTHON_TAGS:
                blocks.append(current)
        elif opening and line.rstrip().endswith(opening[2]):
            current.append(line.rstrip().rstrip(opening[2][0]).removeprefix(opening[1]))
            opening, current = None, []
        else:
            current.append(line.removeprefix(opening[1]) if opening else line)
    return "\n".join(outside), ["\n".join(block) for block in blocks]


def _from_inline_fence(line: str) -> str:
    """Returns the fence that ends a line such as "Here it is: ```python", or an empty string."""
    _, fence, tag = line.rstrip().rpartition("```")
    return fence + tag if fence and tag and tag.lower() in _PYTHON_TAGS else ""


def _without_prose(text: str, signature: Signature, *, whole: bool) -> str:
    """Drops unindented lines that are not Python. An indented one stays, as it is broken code."""
    lines = text.split("\n")
    for _ in range(_MAX_PROSE_RUNS):
        text = "\n".join(lines)
        try:
            # A bare body can only be the first thing in a reply. Later ones are quotations.
            return _completed(text, signature) if whole else _checked(textwrap.dedent(text))
        except SyntaxError as error:
            start = _first_prose_line(lines, signature)
            if start is None:
                raise
            rest = range(start + 1, len(lines))
            has_body = any(line.strip() for line in lines[:start])
            resumes = (i for i in rest if _resumes_code(lines[i], indented=not has_body))
            lines[start : next(resumes, len(lines))] = []
            failure = error
    raise failure


def _first_prose_line(lines: list[str], signature: Signature) -> int | None:
    first = next((line for line in lines if line.strip()), "")
    header = [signature.header] if first[:1].isspace() else []
    try:
        parse("\n".join(header + lines))
    except SyntaxError as error:
        index = (error.lineno or 0) - len(header) - 1
        line = lines[index] if 0 <= index < len(lines) else " "
        if line[:1].strip() and not _CODE_START.match(line) and not line.startswith("return"):
            return index
    return None


def _resumes_code(line: str, *, indented: bool) -> bool:
    return bool(_CODE_START.match(line)) or (indented and line.startswith(("    ", "\t")))


def _completed(text: str, signature: Signature) -> str:
    """Returns the first reading of the text that is valid Python, or raises SyntaxError."""
    failures = []
    for reading in _readings(text, signature):
        try:
            return _checked(reading)
        except SyntaxError as error:
            failures.append(error)
    raise failures[0]


def _readings(text: str, signature: Signature) -> Iterator[str]:
    lines = [line for line in text.split("\n") if line.strip() and line.lstrip()[0] != "#"]
    indented = bool(lines) and lines[0][0].isspace()
    margin = lines[0][: -len(lines[0].lstrip())] if indented else ""
    returns = any(line.startswith((margin + "return", margin + "yield")) for line in lines)
    if indented and (returns or f"def {signature.name}(" not in text):
        yield f"{signature.header}\n{text}"  # a completion of the prompt
    yield textwrap.dedent(text)
    if lines and not re.search(rf"^def +{signature.name}\b", text, re.MULTILINE):
        body = text.strip("\n")
        yield f"{signature.header}\n{textwrap.indent(body, '    ')}"
        yield f"{signature.header}\n    {body.lstrip()}"  # chat APIs strip the first line's indent


def _checked(code: str) -> str:
    """Compiles without running, which also catches a `return` outside a function."""
    compile(parse(code), "program", "exec", dont_inherit=True)
    return code


def _functions(tree: ast.Module) -> list[Function]:
    return [statement for statement in tree.body if isinstance(statement, Function)]


def _only_stubs(tree: ast.Module) -> bool:
    """Says whether a block only quotes a signature."""

    def is_filler(statement: ast.stmt) -> bool:
        return is_string(statement) or ast.unparse(statement) in ("pass", "...")

    functions = _functions(tree)
    return bool(functions) and all(all(map(is_filler, f.body)) for f in functions)


def _entry_point(tree: ast.Module, signature: Signature) -> str:
    """Returns the name of the function that was asked for.

    If the model renamed it, this is the last function that fits, preferring one that no other
    calls.
    """
    functions = _functions(tree)
    if any(function.name == signature.name for function in functions):
        return signature.name
    if any(signature.name in globals_of(statement).binds for statement in tree.body):
        return signature.name
    given = signature.given_names
    [wanted] = _functions(parse(signature.header + " pass"))
    fitting = [f for f in functions if f.name not in given and _takes(f, len(wanted.args.args))]
    if not fitting:
        raise UnusableReplyError(Unusable.NO_CODE, "the reply holds no function that fits")
    helpers = _called_by_others(fitting)
    return ([f for f in fitting if f.name not in helpers] or fitting)[-1].name


def _takes(function: Function, count: int) -> bool:
    positional = len(function.args.posonlyargs) + len(function.args.args)
    required = positional - len(function.args.defaults)
    return required <= count and (count <= positional or function.args.vararg is not None)


def _called_by_others(functions: Iterable[Function]) -> set[str]:
    return {name for f in functions for name in globals_of(f).reads if name != f.name}
