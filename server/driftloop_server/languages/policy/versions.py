"""Keeps one definition of each function in a block that has several."""

from collections import defaultdict
from collections.abc import Sequence

from driftloop_server.core.language import Signature
from driftloop_server.languages.policy.labels import choose_version, read_label
from driftloop_server.languages.policy.parser import Code, Parser
from driftloop_server.languages.policy.statements import S, names_needed_by


def without_other_versions(
    parser: Parser[S], code: Code[S], signature: Signature, entry_point: str
) -> list[S]:
    statements = code.statements
    places = {statement: place for place, statement in enumerate(statements)}
    # Definitions with the same name and types would clash, or replace each other.
    rivals = defaultdict[tuple[str, str], list[S]](list)
    for statement in statements:
        if statement.function:
            rivals[statement.function.name, statement.function.types].append(statement)
    named = [s for s in statements if s.function and s.function.name == entry_point]
    if not named or len(statements) == 1:
        return statements

    versions = [each for each in named if not each.is_stub] or named
    count = parser.count_parameters(signature)
    versions = [s for s in versions if s.function and count in s.function.arity] or versions
    # A base model finishes the body, and runs on into other functions.
    runs_on = code.is_body and versions[0] is statements[0]
    answer = versions[0] if runs_on else _choose(versions)

    # What follows the answer may then belong to another task, or to a rejected version.
    distrusts_later = runs_on or answer is not versions[-1]
    losers: dict[S, S] = {}
    for (name, _), group in rivals.items():
        earlier = [each for each in group if places[each] < places[answer]]
        if answer in group:
            winner = answer
        elif name == entry_point and group[0] in versions and name not in answer.calls:
            winner = answer  # these are no overloads that it calls, but versions with other types
        elif runs_on and (name in signature.given_names or name in parser.builtins):
            winner = answer  # the body meant the function that it already had
        elif distrusts_later:
            winner = earlier[-1] if earlier else group[0]
        else:
            winner = _choose(group)
        losers |= {each: winner for each in group if each is not winner}
    return _without_losers(statements, losers, places, entry_point)


def _choose(versions: Sequence[S]) -> S:
    return versions[choose_version([read_label(each.comment) for each in versions])]


def _without_losers(
    statements: list[S], losers: dict[S, S], places: dict[S, int], entry_point: str
) -> list[S]:
    """Spares a definition that is put to use before it is replaced, as by `@register`."""
    if not losers:
        return statements
    needed = names_needed_by(statements, [entry_point])
    captured = {name for s in statements if s.binds & needed for name in s.reads_on_loading}

    def stays(statement: S) -> bool:
        if statement not in losers or statement.function is None:
            return True
        winner = losers[statement]
        if statement.function.is_decorated and not statement.binds & needed:
            return True  # its name is of no use, as with the `_` of a dispatch table
        is_used = statement.function.is_decorated or statement.function.name in captured
        return is_used and places[statement] < places[winner]

    return list(filter(stays, statements))
