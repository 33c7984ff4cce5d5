"""Adds to the answer the imports, constants and helpers that it needs from other blocks."""

from collections.abc import Collection, Sequence

from driftloop_server.core.language import Signature
from driftloop_server.languages.policy.candidates import CandidateBlock
from driftloop_server.languages.policy.labels import Label
from driftloop_server.languages.policy.parser import Parser
from driftloop_server.languages.policy.statements import (
    ANY_NAME,
    Role,
    S,
    Statement,
    defined_names,
    names_needed_by,
)
from driftloop_server.languages.policy.versions import without_other_versions


def complete_answer(
    parser: Parser[S],
    candidates: Sequence[CandidateBlock[S]],
    answer: CandidateBlock[S],
    signature: Signature,
) -> list[S]:
    """A name means what a later correction says, or else the answer, or else the nearest block.

    Earlier blocks count as nearer than later ones, since the answer was written with them in view.
    """
    assert answer.entry_point is not None
    own_names = {signature.name, answer.entry_point}
    in_reply = _names_defined_in_reply(candidates, answer) | own_names

    def usable(statements: Sequence[S]) -> list[S]:
        return [each for each in statements if not _imports_the_reply(each, in_reply)]

    def offers(candidate: CandidateBlock[S]) -> list[S]:
        if candidate.label is Label.WRONG or candidate.code.is_body:
            return []
        statements = usable(candidate.code.statements)
        return [each for each in statements if not (each.is_stub or each.binds & own_names)]

    code = usable(without_other_versions(parser, answer.code, signature, answer.entry_point))
    if len(candidates) == 1:
        return code
    place = candidates.index(answer)
    lender = _Lender(code)

    after: list[S] = []
    for candidate in reversed(candidates[place + 1 :]):
        if candidate.label is Label.FINAL:
            after = lender.take([s for s in offers(candidate) if not s.is_import]) + after
    code, after = _apply_corrections(code, after)

    # A helper that is broken in the answer is not made good by a draft's.
    lender.taken |= defined_names(code) | answer.code.broken.keys()
    before: list[S] = []
    for candidate in reversed(candidates[:place]):
        before = lender.take(offers(candidate)) + before
    # Examples after the answer often bring stand-ins for what it already has.
    lender.taken.update(signature.given_names, parser.builtins)
    for candidate in candidates[place + 1 :]:
        after += lender.take(offers(candidate))
    return _join(parser, before, code, after, answer.entry_point)


class _Lender:
    """This takes statements from one block after another, and none for a name that is `taken`."""

    def __init__(self, code: Sequence[Statement]) -> None:
        self.taken: set[str] = set()
        self._keys = {statement.key for statement in code}

    def take(self, block: Sequence[S]) -> list[S]:
        superseded = self.taken & defined_names(each for each in block if not each.is_import)
        new = [s for s in block if s.key not in self._keys and self._fits(s, superseded)]
        self.taken |= defined_names(new) - {ANY_NAME}
        self._keys.update(statement.key for statement in new)
        return new

    def _fits(self, statement: Statement, superseded: Collection[str]) -> bool:
        if statement.is_import and statement.binds:
            return ANY_NAME in statement.binds or not statement.binds <= self.taken
        if statement.binds & self.taken:
            return False
        is_plain = statement.role is Role.DEFINITION and statement.binds
        if statement.function or statement.is_class or is_plain:
            return True
        # A loop that filled a draft's table must not fill the answer's.
        return statement.reads.isdisjoint(superseded)


def _apply_corrections(code: list[S], corrections: list[S]) -> tuple[list[S], list[S]]:
    """Puts each function in the place of the one that it corrects, and returns the rest too."""
    functions = {(s.function.name, s.function.types): s for s in corrections if s.function}
    corrected_names = defined_names(corrections)
    mended: list[S] = []
    for statement in code:
        function = statement.function
        if function and (function.name, function.types) in functions:
            mended.append(functions.pop((function.name, function.types)))
        elif not (defined_names([statement]) and statement.binds <= corrected_names):
            mended.append(statement)
    placed = set(mended)
    return mended, [each for each in corrections if each not in placed]


def _join(
    parser: Parser[S], before: list[S], code: list[S], after: list[S], entry_point: str
) -> list[S]:
    """Keeps what the code needs, in the order of the reply as far as that can load."""
    if not (before or after):
        return code
    together = [*before, *code, *after]
    wanted = {entry_point, ANY_NAME, *defined_names(code)}
    needed = set(parser.select_needed(together, wanted, entry_point))
    before = [each for each in before if each in needed]
    after = [each for each in after if each in needed]
    if not (before or after):
        return code

    loading = (s for s in code if s.role is not Role.DEMONSTRATION and entry_point not in s.reads)
    at_once = names_needed_by(after, {name for s in loading for name in s.reads_on_loading})
    imports = [each for each in together if _is_preamble(each) and each in needed]
    first = [*before, *(each for each in after if each.binds & at_once)]
    first = [each for each in first if not _is_preamble(each)]
    last = [each for each in after if not (_is_preamble(each) or each.binds & at_once)]
    return parser.with_context([*code, *last], [*imports, *first])


def _is_preamble(statement: Statement) -> bool:
    return statement.is_import or statement.role is Role.DIRECTIVE


def _names_defined_in_reply(
    candidates: Sequence[CandidateBlock[S]], answer: CandidateBlock[S]
) -> set[str]:
    """Leaves out blocks with another version, whose helpers may stand in for a real package."""
    return {
        statement.function.name
        for candidate in candidates
        if candidate is answer or candidate.entry_point != answer.entry_point
        for statement in candidate.code.statements
        if statement.function
    }


def _imports_the_reply(statement: Statement, in_reply: Collection[str]) -> bool:
    """Says whether it takes from another file what the reply itself holds, as its examples do."""
    if not statement.is_foreign_import:
        return False
    return not statement.binds or not statement.binds.isdisjoint(in_reply)
