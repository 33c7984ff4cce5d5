"""Reads each block of a reply, and says which one is the answer."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Generic

from driftloop_server.core.fences import Block, has_markers, split_blocks
from driftloop_server.core.language import Signature, Unusable, UnusableReplyError
from driftloop_server.core.reasoning import extract_answer, starts_with_reasoning
from driftloop_server.languages.policy.entry_point import find_entry_point, with_method_exposed
from driftloop_server.languages.policy.labels import Label, choose_version, read_label
from driftloop_server.languages.policy.parser import Code, Parser
from driftloop_server.languages.policy.statements import (
    Role,
    S,
    defined_names,
    names_needed_by,
)


class Rank(IntEnum):
    """The answer is among the blocks of the first rank that the reply has."""

    NAMED = auto()  # it has the function, in the language's fence or at the very start
    NAMED_ELSEWHERE = auto()  # it has it amid prose, or in a fence of another language
    RENAMED = auto()
    BODY = auto()
    RENAMED_WITHOUT_RESULT = auto()  # it may change its argument, or only print an example


@dataclass(frozen=True, eq=False)
class CandidateBlock(Generic[S]):
    """A candidate is a block's code. It has no `rank` if it holds no function that fits.

    `entry_point` is None also if the function does not parse.
    """

    code: Code[S]
    label: Label
    rank: Rank | None
    entry_point: str | None


def read_candidates(
    parser: Parser[S], reply: str, signature: Signature, tags: Collection[str], *, truncated: bool
) -> list[CandidateBlock[S]]:
    """`tags` are those of the language's fences."""
    # A valid program is taken whole, even if one of its strings holds a fence or a marker.
    may_be_whole = not (truncated or starts_with_reasoning(reply) or has_markers(reply))
    if may_be_whole and (code := parser.read_whole(reply, signature)):
        return [_rank(parser, code, signature, Label.NONE, is_in_place=True)]
    answer = extract_answer(reply)
    blocks = split_blocks(answer, parser.long_quotes)
    is_cut = truncated and reply.endswith(answer)  # otherwise the limit fell after an end marker
    return list(_read_blocks(parser, blocks, signature, tags, is_cut=is_cut))


def choose_answer(
    candidates: Sequence[CandidateBlock[S]], signature: Signature
) -> CandidateBlock[S]:
    ranks = [each.rank for each in candidates if each.rank]
    if not ranks:
        raise UnusableReplyError(Unusable.NO_CODE, "the reply holds no function that fits")
    best_rank = min(ranks)
    best = [each for each in candidates if each.rank is best_rank]
    # A block that is broken, or returns nothing, is the answer only if it claims to be. Others
    # quote parts of the function.
    best = [each for each in best if each.label is Label.FINAL or _parses(each, signature)] or best
    best = [
        each
        for each in best
        if each.label is Label.FINAL or _returns(each.code.statements, each.entry_point)
    ] or best
    return best[choose_version([each.label for each in best])]


def _read_blocks(
    parser: Parser[S],
    blocks: Sequence[Block],
    signature: Signature,
    tags: Collection[str],
    *,
    is_cut: bool,
) -> Iterator[CandidateBlock[S]]:
    continues_prompt = False
    for index, block in enumerate(blocks):
        is_first, is_prose, is_ours = index == 0, block.tag is None, block.tag in tags
        may_be_body = is_first or is_ours
        may_hold_function = is_prose or signature.name in block.text
        if not (may_be_body or (may_hold_function and parser.looks_like_code(block.text))):
            continue
        code = parser.repair(
            block.text, signature, may_be_body=may_be_body, is_cut=is_cut and block is blocks[-1]
        )
        label = Label.NONE if is_prose else _read_block_label(parser, blocks, index)
        if continues_prompt and label is Label.NONE:
            label = Label.ALTERNATIVE  # a base model runs on, and may define the function again
        leads = is_first and _starts_with_code(parser, block.text, code)
        if leads and code.is_body:
            continues_prompt = True
        is_in_place = leads or (is_ours and not code.is_body)
        candidate = _rank(parser, code, signature, label, is_in_place=is_in_place)
        if is_ours or (is_prose and candidate.rank) or candidate.rank is Rank.NAMED_ELSEWHERE:
            yield candidate


def _rank(
    parser: Parser[S], code: Code[S], signature: Signature, label: Label, *, is_in_place: bool
) -> CandidateBlock[S]:
    name, statements = signature.name, code.statements
    functions = [s for s in statements if s.function and s.role is not Role.DEMONSTRATION]
    if all(each.is_stub for each in functions):  # it only quotes the signature
        statements = [each for each in statements if not (each.is_stub and name in each.binds)]
    statements = with_method_exposed(parser, statements, signature)
    entry_point = find_entry_point(parser, statements, signature)
    if code.broken and entry_point != name:
        entry_point = None  # what is broken may be the answer, and what parses only its helper

    rank: Rank | None
    if entry_point == name or name in code.broken:
        elsewhere = Rank.BODY if code.is_body else Rank.NAMED_ELSEWHERE
        rank = Rank.NAMED if is_in_place else elsewhere
    elif code.broken or _returns(statements, entry_point):
        rank = Rank.RENAMED
    else:
        rank = Rank.RENAMED_WITHOUT_RESULT if entry_point else None
    return CandidateBlock(replace(code, statements=statements), label, rank, entry_point)


def _read_block_label(parser: Parser[S], blocks: Sequence[Block], index: int) -> Label:
    """Reads the prose around a fenced block or, if that says nothing, the block's first comment."""
    after = blocks[index + 1].text if index + 1 < len(blocks) else ""
    label = read_label(blocks[index - 1].text, after)
    comment = re.match(rf"\s*{re.escape(parser.line_comment)}(.*)", blocks[index].text)
    if comment and label is Label.NONE:
        return read_label(comment[1][:40])
    return label


def _starts_with_code(parser: Parser[S], text: str, code: Code[S]) -> bool:
    """Says whether the first line is code, and not prose that had to be dropped."""
    first_line = text.lstrip().partition("\n")[0].rstrip()
    return bool(code.statements) and first_line in parser.write(code.statements)


def _parses(candidate: CandidateBlock[S], signature: Signature) -> bool:
    """Says whether the function parses, and so does all in its block that it relies on."""
    if candidate.entry_point is None:
        return False
    statements = candidate.code.statements
    if not candidate.code.broken:
        return True
    lost = candidate.code.broken.keys() - defined_names(statements) - signature.given_names
    return not lost & names_needed_by(statements, [candidate.entry_point])


def _returns(statements: Sequence[S], entry_point: str | None) -> bool:
    if entry_point is None:
        return False
    versions = [s for s in statements if s.function and s.function.name == entry_point]
    if not versions:
        return True  # it is an alias, as in `f = g`
    return any(each.returns_a_value for each in versions)
