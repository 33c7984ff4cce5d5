"""Finds the program in a reply, as models really write them."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum, auto
from typing import NamedTuple

from driftloop_server.core.fences import Block, blocks_in, has_markers
from driftloop_server.core.language import Program, Signature, Unusable, UnusableReplyError
from driftloop_server.core.reasoning import answer_in, starts_with_reasoning
from driftloop_server.core.versions import Label, chosen, label_of
from driftloop_server.languages.python.demonstrations import without_demonstrations
from driftloop_server.languages.python.entry_point import entry_point_of, with_method_exposed
from driftloop_server.languages.python.module import Module, is_import
from driftloop_server.languages.python.repair import Code, as_python, repaired
from driftloop_server.languages.python.signature import with_context
from driftloop_server.languages.python.syntax import (
    CANNOT_REWRITE,
    TOO_INTRICATE,
    Function,
    functions_in,
    globals_of,
    is_string,
    parse,
    returns_a_value,
    source_of,
)

_PYTHON_TAGS = ("", "py", "py3", "python", "python3", "ipython")
_LONG_QUOTES = ('"""', "'''")
_LOOKS_LIKE_CODE = re.compile(r"^[ \t]*(def +\w+|return\b)", re.MULTILINE)


class _Rank(IntEnum):
    """The answer is among the blocks of the first rank that the reply has."""

    NAMED = auto()  # it has the function, in a Python fence or at the very start of the reply
    NAMED_ELSEWHERE = auto()  # it has it amid prose, or in a fence of another language
    RENAMED = auto()
    BODY = auto()


class _Piece(NamedTuple):
    """A piece is a block as Python, or else the reason why it is not."""

    code: Code | SyntaxError
    label: Label
    rank: _Rank | None


def program_in(reply: str, signature: Signature, *, truncated: bool = False) -> Program:
    """Returns the reply's program, with the signature's context and without demonstrations.

    Of a `truncated` reply it takes only a function that had visibly ended before the cut.
    """
    reply = reply.replace("\r\n", "\n").replace("\r", "\n")
    try:
        whole = None if truncated else _as_written(reply, signature)
        code = _one_version(whole, signature) if whole else _extracted(reply, signature, truncated)
        code = with_method_exposed(code, signature)
        entry_point = entry_point_of(parse(code), signature)
        if entry_point is None:
            raise UnusableReplyError(Unusable.NO_CODE, "the reply holds no function that fits")
        code = with_context(code, signature.context)
        code = without_demonstrations(code, entry_point, signature.given_names)
        if truncated and Module(parse(code).body).unbound([entry_point]) and "import *" not in code:
            raise UnusableReplyError(Unusable.TRUNCATED, "the reply ends before a helper")
    except SyntaxError as error:
        raise UnusableReplyError(Unusable.SYNTAX_ERROR, f"SyntaxError: {error.msg}") from None
    except CANNOT_REWRITE:
        raise UnusableReplyError(Unusable.SYNTAX_ERROR, TOO_INTRICATE) from None
    return Program(code, entry_point)


def _as_written(reply: str, signature: Signature) -> Code | None:
    """Takes valid Python whole, even if one of its strings holds a fence or a marker."""
    if not (starts_with_reasoning(reply) or has_markers(reply)):
        with suppress(SyntaxError):
            code = as_python(reply, signature)
            return code if functions_in(code.tree) else None
    return None


def _extracted(reply: str, signature: Signature, truncated: bool) -> str:
    """Returns the block that is the answer, with what it needs from the other blocks."""
    answer = answer_in(reply)
    blocks = blocks_in(answer, _LONG_QUOTES)
    if truncated and reply.endswith(answer) and not blocks[-1].closed:
        blocks[-1] = Block(blocks[-1].tag, _without_last_statement(blocks[-1].text))
    pieces = list(_pieces(blocks, signature))
    ranks = [piece.rank for piece in pieces if piece.rank]
    if not ranks:
        return ""
    candidates = [piece for piece in pieces if piece.rank is min(ranks)]
    # A broken block is the answer only if it claims to be. Others quote parts of the function.
    valid = [p for p in candidates if isinstance(p.code, Code) or p.label is Label.FINAL]
    candidates = valid or candidates
    # So does one that stops before it returns anything.
    candidates = [p for p in candidates if p.label is Label.FINAL or _returns(p)] or candidates
    answer_piece = candidates[chosen([piece.label for piece in candidates])]
    if isinstance(answer_piece.code, SyntaxError):
        raise answer_piece.code
    place = next(at for at, piece in enumerate(pieces) if piece is answer_piece)
    return _joined(pieces[:place], answer_piece.code, pieces[place + 1 :], signature)


def _returns(piece: _Piece) -> bool:
    return isinstance(piece.code, Code) and any(map(returns_a_value, functions_in(piece.code.tree)))


def _without_last_statement(text: str) -> str:
    """Cuts at the last line that starts at the margin, since what it starts may be unfinished."""
    starts = [found.start() for found in re.finditer(r"^[^\s#)\]}]", text, re.MULTILINE)]
    return text[: starts[-1]] if starts else ""


def _pieces(blocks: Sequence[Block], signature: Signature) -> Iterator[_Piece]:
    header = re.compile(rf"^[ \t]*(async +)?def +{signature.name}\b", re.MULTILINE)
    continues_prompt = False
    for index, block in enumerate(blocks):
        is_python, is_named = block.tag in _PYTHON_TAGS, bool(header.search(block.text))
        is_prose = block.tag is None
        may_hold_code = is_prose and (index == 0 or _LOOKS_LIKE_CODE.search(block.text))
        if not (is_python or is_named or may_hold_code):
            continue
        label = Label.NONE if is_prose else _label_at(blocks, index)
        if continues_prompt and label is Label.NONE:
            label = Label.ALTERNATIVE  # a base model runs on, and may define it again
        code: Code | SyntaxError
        try:
            code = repaired(block.text, signature, may_be_body=is_python or index == 0)
            is_stub = _only_stubs(code.tree)
            has_function = entry_point_of(
                parse(with_method_exposed(code.source, signature)), signature
            )
            is_named, is_body = has_function == signature.name, code.is_body
        except SyntaxError as error:
            code, is_stub, is_body = error, False, not re.search(r"\bdef ", block.text)
            has_function = signature.name if _LOOKS_LIKE_CODE.search(block.text) else None
        leads = index == 0 and _starts_as_code(block.text, code)
        continues_prompt |= leads and is_body
        if is_stub or not has_function:
            rank = None
        elif is_body:
            rank = _Rank.NAMED if leads else _Rank.BODY
        elif is_named:
            rank = _Rank.NAMED if is_python or leads else _Rank.NAMED_ELSEWHERE
        else:
            rank = _Rank.RENAMED
        if not is_stub and (rank or is_python):
            yield _Piece(code, label, rank)


def _label_at(blocks: Sequence[Block], index: int) -> Label:
    after = blocks[index + 1].text if index + 1 < len(blocks) else ""
    comment = re.match(r"\s*#(.*)", blocks[index].text)
    label = label_of(blocks[index - 1].text, after)
    return label_of(comment[1][:40]) if comment and label is Label.NONE else label


def _starts_as_code(text: str, code: Code | SyntaxError) -> bool:
    """Says whether the text starts with code, and not with prose that had to be dropped."""
    line = next((line for line in text.split("\n") if line.strip()), "")
    return isinstance(code, Code) and line.strip() in code.source


def _only_stubs(tree: ast.Module) -> bool:
    functions = functions_in(tree)
    return bool(functions) and all(map(_is_stub, functions))


def _is_stub(function: Function) -> bool:
    """Says whether a definition only quotes a signature."""
    fillers = "pass", "...", "raise NotImplementedError", "raise NotImplementedError()"
    return all(is_string(s) or ast.unparse(s) in fillers for s in function.body)


def _one_version(code: Code, signature: Signature) -> str:
    """Drops the definitions that Python would let replace the answer, but that are not it."""
    body, lines = code.tree.body, code.source.split("\n")
    versions = [f for f in functions_in(code.tree) if f.name == signature.name and not _is_stub(f)]
    if not versions:
        return code.source
    if runs_on := code.is_body and versions[0] is body[0]:
        # A base model runs on into other functions, which must not replace what this one calls.
        answer, taken = versions[0], {signature.name, *signature.given_names, *vars(builtins)}
    else:
        comments = (lines[max(0, version.lineno - 2)] for version in versions)
        answer = versions[
            chosen([label_of(comment * comment.startswith("#")) for comment in comments])
        ]
        taken = {signature.name}
    kept = []
    for statement in body:
        if isinstance(statement, Function) and statement.lineno > answer.lineno:
            if statement.name in taken:
                continue
            if runs_on:
                taken.add(statement.name)
        kept.append(statement)
    return code.source if len(kept) == len(body) else source_of(kept)


def _joined(
    before: Iterable[_Piece], answer: Code, after: Iterable[_Piece], signature: Signature
) -> str:
    """Adds the imports, constants and helpers that the answer needs, and other blocks hold."""
    source = _one_version(answer, signature)
    bound = {name for statement in answer.tree.body for name in globals_of(statement).binds}

    def offered(pieces: Iterable[_Piece], taken: set[str], *, may_correct: bool) -> list[ast.stmt]:
        return [
            statement
            for code, label, _ in pieces
            if isinstance(code, Code) and not code.is_body and label is not Label.WRONG
            for statement in code.tree.body
            if signature.name not in (binds := globals_of(statement).binds)
            if is_import(statement) or not binds & taken or (may_correct and label is Label.FINAL)
        ]

    earlier = offered(before, bound, may_correct=False)
    later = offered(after, {*bound, *signature.given_names, *vars(builtins)}, may_correct=True)
    if not (earlier or later):
        return source
    module = Module([*earlier, *parse(source).body, *later])
    needed = set(map(id, module.definitions_for([*bound, "*"], signature.name)))
    present = set(map(ast.dump, answer.tree.body))

    def used(statements: Iterable[ast.stmt]) -> str:
        return source_of(s for s in statements if id(s) in needed and ast.dump(s) not in present)

    first = used([*earlier, *filter(is_import, later)])
    last = used(statement for statement in later if not is_import(statement))
    return with_context("\n\n".join(filter(None, [source, last])), first)
