"""Removes what models add around a function to show it off: calls, prints, asserts and tests."""

from collections.abc import Collection, Sequence

from driftloop_server.languages.policy.parser import Parser
from driftloop_server.languages.policy.statements import (
    ANY_NAME,
    Role,
    S,
    Statement,
    names_needed_by,
    reachable,
)

_ALWAYS_KEPT = (Role.DIRECTIVE, Role.EXTENSION)


def without_demonstrations(
    parser: Parser[S], statements: Sequence[S], entry_point: str, keep: Collection[str]
) -> list[S]:
    """Keeps all that the entry point or `keep` rely on, and other effects, such as a new limit."""
    if len(statements) <= 1:
        return list(statements)
    shadowing = parser.find_shadowing_data(statements, entry_point)
    live = [s for s in statements if s.role is not Role.DEMONSTRATION and s not in shadowing]
    wanted = {entry_point, *keep}.union(*(s.reads for s in live if s.role in _ALWAYS_KEPT))
    live = _loadable(parser, live, wanted, entry_point)
    needed = names_needed_by(live, wanted)
    contributing = set(parser.select_needed(live, wanted, entry_point))

    # Reversed, the graph leads from a name to all that would use it.
    users = [(statement.reads, statement.binds) for statement in live]
    trials = reachable(users, {entry_point, *parser.trial_names})
    examples = trials | reachable(users, parser.printing_names)
    examples -= needed - {entry_point, *parser.trial_names, *parser.printing_names}

    def is_example(statement: S) -> bool:
        if statement.role in _ALWAYS_KEPT or statement.binds & needed:
            return False
        if statement.sets_member(entry_point):
            return False
        if statement in contributing and not statement.reads & trials:
            return False  # it fills a table for the function, even if it prints too
        return bool(statement.reads & examples)

    kept = [statement for statement in live if not is_example(statement)]
    effects = {s for s in kept if s in contributing or s.role in (Role.EFFECT, *_ALWAYS_KEPT)}
    used = names_needed_by(live, needed.union(*(statement.reads for statement in effects)))
    return [statement for statement in kept if statement in effects or statement.binds & used]


def _loadable(
    parser: Parser[S], statements: list[S], wanted: Collection[str], entry_point: str
) -> list[S]:
    """Drops what the function does not need, and what would keep it from loading.

    That is mostly a test file which a base model ran on into, with its imports.
    """
    needed = set(parser.select_needed(statements, wanted, entry_point))
    definitions = {name for s in statements if s.function or s.is_class for name in s.binds}
    others = definitions - {entry_point}
    known = set(parser.builtins)

    def may_fail(statement: Statement) -> bool:
        reads, binds = statement.reads_on_loading, statement.binds
        tries_another = entry_point in known and not binds & definitions and reads & others
        lacks_a_name = ANY_NAME not in known and reads - known - binds
        return bool(statement.is_foreign_import or tries_another or lacks_a_name)

    kept = []
    for statement in statements:
        if statement in needed or not may_fail(statement):
            kept.append(statement)
            known |= statement.binds
    return kept
