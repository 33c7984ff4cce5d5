"""Finds the program in a reply, as models really write them."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum, auto
from typing import NamedTuple

from driftloop_server.core.fences import Block, blocks_in, has_markers
from driftloop_server.core.language import Program, Signature, Unusable, UnusableReplyError
from driftloop_server.core.reasoning import answer_in, starts_with_reasoning
from driftloop_server.core.versions import Label, chosen, label_of
from driftloop_server.languages.trees.entry_point import (
    entry_point_of,
    function_of,
    is_stub,
    with_method_exposed,
)
from driftloop_server.languages.trees.grammar import Grammar, Role
from driftloop_server.languages.trees.repair import Code, repaired, returns_a_value
from driftloop_server.languages.trees.statements import (
    Statement,
    bound_by,
    function_named,
    in_order_of_use,
    needed_for,
    source_of,
    statements_in,
    with_context,
)

_MAY_HOLD_CODE = re.compile(r"[{};]|=>|\breturn\b")
_IMPORTS = re.compile(r"""^import\b|= *require\(["'][^"']+["']\)[\w.]*;?$""")


class _Rank(IntEnum):
    """The answer is among the blocks of the first rank that the reply has."""

    NAMED = auto()  # it has the function, in the language's fence or at the very start
    NAMED_ELSEWHERE = auto()  # it has it amid prose, or in a fence of another language
    RENAMED = auto()
    BODY = auto()


class _Piece(NamedTuple):
    """A piece is a block's code. `entry_point` is None if the function does not parse."""

    code: Code
    label: Label = Label.NONE
    rank: _Rank | None = None
    entry_point: str | None = None


class Reader:
    """A reader finds the program for one signature. `tags` are those of the language's fences."""

    def __init__(self, grammar: Grammar, signature: Signature, tags: Collection[str]) -> None:
        self._grammar, self._signature, self._tags = grammar, signature, tags

    def program_in(self, reply: str, *, truncated: bool) -> Program:
        """Returns the program, with the signature's context and without demonstrations.

        It raises UnusableReplyError or SyntaxError.
        """
        grammar, signature = self._grammar, self._signature
        reply = reply.replace("\r\n", "\n").replace("\r", "\n")
        whole = None if truncated else self._as_written(reply)
        pieces = [whole] if whole else list(self._pieces(reply, truncated))
        answer = self._answer_among(pieces)
        if not (entry_point := answer.entry_point):
            broken = answer.code.broken
            raise broken.get(signature.name) or next(iter(broken.values()))
        code = self._joined(pieces, answer, entry_point)
        code = with_context(code, statements_in(grammar, signature.context))
        code = needed_for(code, {entry_point, *signature.given_names}, entry_point)
        missing = {name for statement in code for name in statement.calls} - bound_by(code)
        if truncated and not all(map(grammar.library.fullmatch, missing)):
            raise UnusableReplyError(Unusable.TRUNCATED, "the reply ends before a helper")
        for piece in pieces:
            for name in missing & piece.code.broken.keys():
                raise piece.code.broken[name]
        source = source_of(in_order_of_use(code) if grammar.declares_before_use else code)
        grammar.parse(source)
        return Program(source, entry_point)

    def _as_written(self, reply: str) -> _Piece | None:
        """Takes a valid program whole, even if one of its strings holds a fence or a marker."""
        if starts_with_reasoning(reply) or has_markers(reply):
            return None
        with suppress(SyntaxError):
            statements = statements_in(self._grammar, reply)
            # In JavaScript, fenced blocks parse as template strings.
            is_fenced = statements and any(
                token.type == "template_string" and token.text == "``"
                for token in statements[0].node.parent.walk()
            )
            if function_named(statements, self._signature.name) and not is_fenced:
                return self._ranked(Code(statements, {}), Label.NONE, is_in_place=True)
        return None

    def _pieces(self, reply: str, truncated: bool) -> Iterator[_Piece]:
        answer = answer_in(reply)
        blocks, continues_prompt = blocks_in(answer), False
        for index, block in enumerate(blocks):
            is_ours, is_prose = block.tag in self._tags, block.tag is None
            is_named = self._signature.name in block.text
            if not (is_ours or ((is_named or is_prose) and _MAY_HOLD_CODE.search(block.text))):
                continue
            is_cut = truncated and block is blocks[-1] and reply.endswith(answer)
            code = repaired(
                self._grammar,
                block.text,
                self._signature,
                may_be_body=is_ours or index == 0,
                is_whole=not is_cut,
            )
            if is_cut:
                code = code._replace(statements=self._finished(code.statements))
            label = Label.NONE if is_prose else _label_at(blocks, index)
            if continues_prompt and label is Label.NONE:
                label = Label.ALTERNATIVE  # a base model runs on, and may define it again
            opening = tuple(statement.text for statement in code.statements[:1])
            leads = index == 0 and (code.is_body or block.text.lstrip().startswith(opening))
            continues_prompt |= leads and code.is_body
            piece = self._ranked(code, label, is_in_place=leads or (is_ours and not code.is_body))
            if piece.rank or is_ours:
                yield piece

    def _finished(self, statements: list[Statement]) -> list[Statement]:
        """Drops the last statement of a text that was cut, unless it has visibly ended."""
        if not statements:
            return statements
        last = statements[-1]
        has_block = last.function and last.function.body.type in self._grammar.blocks
        return statements if has_block or last.node.text.endswith(";") else statements[:-1]

    def _ranked(self, code: Code, label: Label, *, is_in_place: bool) -> _Piece:
        grammar, name = self._grammar, self._signature.name
        statements = [
            each
            for each in code.statements
            if not (is_stub(grammar, each) or self._imports_the_reply(each))
        ]
        statements = with_method_exposed(grammar, statements, self._signature)
        entry_point = entry_point_of(grammar, statements, self._signature)
        rank = None
        if name in code.broken and entry_point != name:
            entry_point = None
        if entry_point == name or name in code.broken:
            elsewhere = _Rank.BODY if code.is_body else _Rank.NAMED_ELSEWHERE
            rank = _Rank.NAMED if is_in_place else elsewhere
        elif entry_point or code.broken.keys() - {"main"}:
            rank = _Rank.RENAMED
        # An empty helper stays, since the function may call it.
        helpers = [s for s in code.statements if is_stub(grammar, s) and name not in s.binds]
        return _Piece(code._replace(statements=statements + helpers), label, rank, entry_point)

    def _imports_the_reply(self, statement: Statement) -> bool:
        """Says whether it takes from another file what can only be in the reply itself."""
        if self._grammar.imports_a_local_file(statement.node):
            return True
        is_named = self._signature.name in statement.binds and not statement.function
        return is_named and bool(_IMPORTS.search(statement.node.text))

    def _answer_among(self, pieces: Sequence[_Piece]) -> _Piece:
        ranks = [piece.rank for piece in pieces if piece.rank]
        if not ranks:
            raise UnusableReplyError(Unusable.NO_CODE, "the reply holds no function that fits")
        best = min(ranks)
        candidates = [piece for piece in pieces if piece.rank is best]
        # A block that is broken, or returns nothing, is the answer only if it claims to be.
        # Others quote parts of the function.
        for is_sound in (lambda piece: piece.entry_point, self._returns):
            sound = [p for p in candidates if p.label is Label.FINAL or is_sound(p)]
            candidates = sound or candidates
        return candidates[chosen([piece.label for piece in candidates])]

    def _returns(self, piece: _Piece) -> bool:
        found = function_named(piece.code.statements, piece.entry_point or "")
        return not (found and found.function) or returns_a_value(self._grammar, found.function)

    def _joined(
        self, pieces: Sequence[_Piece], answer: _Piece, entry_point: str
    ) -> list[Statement]:
        """Returns the answer's statements, after what other blocks offer that it does not have."""
        code = self._one_version(answer.code, entry_point)
        place = next(at for at, piece in enumerate(pieces) if piece is answer)
        taken, offered = set(bound_by(code)), list[Statement]()
        # A later block may correct a helper. Otherwise the nearest earlier block goes first.
        corrections = [piece for piece in pieces[place + 1 :] if piece.label is Label.FINAL]
        for piece in corrections:
            mended = [s for s in piece.code.statements if s.function and entry_point not in s.binds]
            mended = [statement for statement in mended if statement.binds & taken]
            code = mended + [s for s in code if not s.defines & bound_by(mended)]
        keys = {statement.key for statement in code}
        for piece in [*corrections, *reversed(pieces[:place]), *pieces[place + 1 :]]:
            if piece.label is Label.WRONG or piece.code.is_body:
                continue
            new = [
                statement
                for statement in piece.code.statements
                if statement.binds or statement.role in (Role.DIRECTIVE, Role.EXTENSION)
                if not statement.binds & taken and statement.key not in keys
            ]
            taken |= bound_by(new)
            keys |= {statement.key for statement in new}
            offered[:0] = new
        code = offered + code
        directives = [statement for statement in code if statement.role is Role.DIRECTIVE]
        return with_context(code, directives) if offered or corrections else code

    def _one_version(self, code: Code, entry_point: str) -> list[Statement]:
        """Keeps one definition of each function, where several would clash."""
        count = len(function_of(self._grammar, self._signature).parameters)
        named = [s for s in code.statements if s.function and s.function.name == entry_point]
        versions = [s for s in named if s.function and count in s.function.arity] or named
        if not versions:
            return code.statements
        labels = [label_of(s.comments[-1].text if s.comments else "") for s in versions]
        # A base model runs on into other functions, which must not replace what this one calls.
        answer = versions[0 if code.is_body else chosen(labels)]
        place = code.statements.index(answer)
        nearest: dict[object, Statement] = {}
        for statement in [*code.statements[place::-1], *code.statements[place + 1 :]]:
            function = statement.function
            if statement is answer or statement not in versions or entry_point in answer.calls:
                key = (function.name, function.types) if function else statement
                nearest.setdefault(key, statement)
        kept = set(nearest.values())
        return [statement for statement in code.statements if statement in kept]


def _label_at(blocks: Sequence[Block], index: int) -> Label:
    after = blocks[index + 1].text if index + 1 < len(blocks) else ""
    comment = re.match(r"\s*//(.*)", blocks[index].text)
    label = label_of(blocks[index - 1].text, after)
    return label_of(comment[1][:40]) if comment and label is Label.NONE else label
