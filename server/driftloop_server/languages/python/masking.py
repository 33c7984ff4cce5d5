"""Finds and renames the functions of a Python program, and removes its comments and docstrings."""

import ast
from collections.abc import Callable, Mapping

from driftloop_server.languages.policy.masks import choose_function_masks, mask_functions
from driftloop_server.languages.python.scopes import Renamer, in_scope
from driftloop_server.languages.python.syntax import Function, is_string, list_identifiers, parse


class Functions:
    """These are the policy's FunctionNames, which documents them."""

    def __init__(self, code: str) -> None:
        self._code, tree = code, parse(code)
        self.taken = list_identifiers(tree)
        # A decorator that fills a table may take its key from the function's name.
        reads_names = any(getattr(node, "attr", "") == "__name__" for node in ast.walk(tree))
        functions = [node for node in in_scope(tree.body) if isinstance(node, Function)]
        keys = {each.name for each in functions if reads_names and each.decorator_list}
        self.renamable = [each.name for each in functions if each.name not in keys]

    def rename_functions(self, masks: Mapping[str, str], mask_inner: Callable[[str], str]) -> str:
        """The result has one canonical layout."""
        return ast.unparse(_Masker(masks, mask_inner).visit(parse(self._code)))


def masks_for(code: str, entry_point: str) -> dict[str, str]:
    """Returns the masks for Python that belongs to no task."""
    return choose_function_masks(Functions(code), entry_point)


def masked_code(code: str, masks: Mapping[str, str]) -> str:
    return mask_functions(Functions(code), masks)


class _Masker(Renamer):
    def __init__(self, masks: Mapping[str, str], mask_inner: Callable[[str], str]) -> None:
        super().__init__(masks)
        self._mask_inner = mask_inner

    def inner_name(self, name: str) -> str:
        return self._mask_inner(name)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        for field in ("body", "orelse", "finalbody"):
            statements = getattr(node, field, None)
            if isinstance(statements, list) and statements:
                filler = [] if isinstance(node, ast.Module) else [ast.Pass()]
                setattr(node, field, [s for s in statements if not is_string(s)] or filler)
        return super().generic_visit(node)
