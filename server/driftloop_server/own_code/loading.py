"""Loads statements in the sandbox, to see which can run there and which change the others."""

import ast
from collections.abc import Sequence

from driftloop_sandbox import Sandbox
from driftloop_server.languages.python.module import is_import
from driftloop_server.languages.python.syntax import find_globals, unparse_statements
from driftloop_server.own_code.trials import Bench, Trial

_MOST_CALLS = 8
# It follows every reference, except into modules and the classes of libraries.
_DIGEST = """
def _digest(*pending):
    import gc, hashlib, re, types
    pending, seen, digest = list(pending), {}, hashlib.sha256()
    while pending:
        value = pending.pop()
        shown, parts = type(value).__name__, []
        if isinstance(value, (str, bytes, int, float)):
            shown = repr(value)
        elif id(value) in seen or isinstance(value, types.ModuleType):
            pass
        elif isinstance(value, types.FunctionType):
            shown, parts = value.__qualname__, [vars(value), value.__closure__, value.__defaults__]
        elif isinstance(value, type):
            shown = value.__qualname__
            parts = [dict(vars(value))] if value.__module__ == 'program' else []
        elif isinstance(value, dict):
            parts = [*value, *value.values()]
        elif not (parts := gc.get_referents(value)):
            shown = re.sub(' at 0x[0-9a-f]+', '', repr(value))
        seen[id(value)] = value
        digest.update(ascii((shown, len(parts))).encode())
        pending += parts
    return digest.hexdigest()
"""


def can_load(sandbox: Sandbox, statements: Sequence[ast.stmt]) -> bool:
    body = [each for each in statements if getattr(each, "module", "") != "__future__"]
    code = f"from __future__ import annotations\n{unparse_statements(body)}\ndef _loaded(): pass"
    return Bench(sandbox, code, "_loaded").passes([Trial("candidate()", "None")])


def find_unloadable_call(sandbox: Sandbox, statements: Sequence[ast.stmt]) -> ast.stmt | None:
    """Finds a call, such as one that looks for plugins, without which the statements would load."""
    calls = [s for s in statements if isinstance(s, ast.Expr) and isinstance(s.value, ast.Call)]
    if not calls or can_load(sandbox, statements):
        return None
    for call in calls[-_MOST_CALLS:]:
        if can_load(sandbox, [each for each in statements if each is not call]):
            return call
    return None


def load_alike(sandbox: Sandbox, fewer: Sequence[ast.stmt], more: Sequence[ast.stmt]) -> bool:
    """Says whether all that `fewer` defines or uses is the same after loading either."""
    own = [find_globals(each) for each in fewer if not is_import(each)]
    names = {name for each in own for name in each.binds | each.reads}
    asking = Trial(f"candidate(*map(globals().get, {sorted(names)}))")
    first, second = (
        Bench(sandbox, f"{unparse_statements(code)}\n{_DIGEST}", "_digest")
        for code in (fewer, more)
    )
    [(answered, _)] = first.answered([asking])
    return answered.expected is not None and second.passes([answered])
