"""Finds the program in a reply, as models really write them."""

from collections.abc import Collection, Sequence

from driftloop_server.core.language import Program, Signature, Unusable, UnusableReplyError
from driftloop_server.languages.policy.borrowing import complete_answer
from driftloop_server.languages.policy.candidates import choose_answer, read_candidates
from driftloop_server.languages.policy.demonstrations import without_demonstrations
from driftloop_server.languages.policy.parser import Parser
from driftloop_server.languages.policy.statements import ANY_NAME, S, defined_names


def find_program(
    parser: Parser[S], reply: str, signature: Signature, tags: Collection[str], *, truncated: bool
) -> Program:
    """Returns the program, with the signature's context and without demonstrations.

    It raises UnusableReplyError or SyntaxError.
    """
    reply = reply.replace("\r\n", "\n").replace("\r", "\n")
    candidates = read_candidates(parser, reply, signature, tags, truncated=truncated)
    answer = choose_answer(candidates, signature)
    entry_point, broken = answer.entry_point, answer.code.broken
    if entry_point is None:
        raise broken.get(signature.name) or next(iter(broken.values()))

    statements = complete_answer(parser, candidates, answer, signature)
    statements = parser.with_context(statements, parser.read(signature.context))
    statements = without_demonstrations(parser, statements, entry_point, signature.given_names)

    faults = {name: error for each in candidates for name, error in each.code.broken.items()}
    if truncated or faults:
        missing = _find_undefined_calls(parser, statements, entry_point) - signature.given_names
        may_be_imported = ANY_NAME in defined_names(statements)
        if truncated and not (may_be_imported or all(map(parser.is_in_library, missing))):
            raise UnusableReplyError(Unusable.TRUNCATED, "the reply ends before a helper")
        for name, error in faults.items():
            if name in missing and name not in parser.builtins:
                raise error
    return Program(parser.write_runnable(statements), entry_point)


def _find_undefined_calls(parser: Parser[S], statements: Sequence[S], entry_point: str) -> set[str]:
    needed = parser.select_needed(statements, [entry_point], entry_point)
    return {name for statement in needed for name in statement.calls} - defined_names(statements)
