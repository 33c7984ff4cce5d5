"""Hides comments and names, which would carry a program's meaning for it."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping

from driftloop_server.languages.trees.grammar import Grammar, Kind
from driftloop_server.languages.trees.scopes import Binding, uses_in
from driftloop_server.languages.trees.statements import source_of, statements_in
from driftloop_server.languages.trees.syntax import COMMENT, Edit, edited

_MASKED = re.compile(r"helper_\d+")
_STRINGS = frozenset({"string", "string_literal", "raw_string_literal", "char_literal", "regex"})


class Names:
    """These are a program's names, for which it proposes masks. It may raise SyntaxError."""

    def __init__(self, grammar: Grammar, code: str) -> None:
        self._grammar, self._tree = grammar, grammar.parse(code)
        self._uses = uses_in(grammar, self._tree)
        self._bindings = list(dict.fromkeys(use.binding for use in self._uses if use.binding))
        self._taken = {use.node.text for use in self._uses}
        self._namesakes = grammar.find_namesakes(self._uses)

    def function_masks(self, entry_point: str, keep: Collection[str] = ()) -> dict[str, str]:
        """Returns a neutral name for each global function, clashing with no name in the code."""
        taken = self._taken - {entry_point}
        name = next(each for n in itertools.count() if (each := "func" + "_" * n) not in taken)
        masks = {kept: kept for kept in keep} | {entry_point: name}
        return masks | {b.name: mask for b, mask in self._helpers(masks).items() if b.is_global}

    def variable_masks(self, first: range, keep: Collection[str] = ()) -> dict[str, str]:
        """Maps variables to `v1`, `v2` and so on, starting with those declared in `first`.

        One name has one mask everywhere, so scopes keep their meaning.
        """
        variables = [binding for binding in self._bindings if binding.kind is Kind.VARIABLE]
        variables.sort(key=lambda binding: binding.start not in first)
        renamed = dict.fromkeys(binding.name for binding in variables if binding.name not in keep)
        others = (u for u in self._uses if not (u.binding and u.binding.kind is Kind.VARIABLE))
        taken = {*keep, *(use.node.text for use in others)}
        return dict(zip(renamed, _numbered("v", taken), strict=False))

    def with_functions(self, masks: Mapping[str, str], *, helpers: bool = True) -> str:
        """Renames the global functions. With `helpers`, all others get neutral names too."""
        new = self._helpers(masks) if helpers else {}
        wanted = {mask for name, mask in masks.items() if name != mask}
        for binding in self._bindings:
            if binding.is_global and binding.name in masks:
                new[binding] = masks[binding.name]
            elif binding.name in wanted and binding not in new:  # it would hide the function
                new[binding] = next(_numbered(f"{binding.name}_", self._taken))
        return self._renamed(new)

    def with_variables(self, masks: Mapping[str, str]) -> str:
        variables = (binding for binding in self._bindings if binding.kind is Kind.VARIABLE)
        return self._renamed({b: masks[b.name] for b in variables if b.name in masks})

    def _helpers(self, masks: Mapping[str, str]) -> dict[Binding, str]:
        free = _numbered("helper_", self._taken | set(masks.values()))
        return {
            binding: binding.name if _MASKED.fullmatch(binding.name) else next(free)
            for binding in sorted(self._bindings, key=lambda binding: not binding.is_global)
            if binding.kind is Kind.FUNCTION and not (binding.is_global and binding.name in masks)
            if binding not in self._namesakes  # a mask would take the library's calls with it
        }

    def _renamed(self, masks: Mapping[Binding, str]) -> str:
        edits = (
            self._grammar.renamed(node, masks[binding])
            for node, binding, _ in self._uses
            if binding and binding in masks and masks[binding] != binding.name
        )
        return edited(self._tree.source, edits)


def without_comments(grammar: Grammar, code: str) -> str:
    """Removes comments, and the empty lines and spaces that would show where they were."""
    edits, blanked, gap, done = list[Edit](), list[str](), 0, 0
    for token in grammar.parse(code).walk(_STRINGS):
        is_token = token.type in _STRINGS or not token.children
        if token.type == COMMENT:
            blanked += code[done : token.start], "\n" if "\n" in token.text else " "
            done = token.end
        elif is_token and token.parent is not token and token.type != "\n":
            if blanked or "\n" in code[gap : token.start]:
                space = _tidied("".join(blanked), code[done : token.start])
                edits.append(Edit(gap, token.start, space))
            blanked, gap, done = [], token.end, token.end
    edits.append(Edit(gap, len(code)))
    return source_of(statements_in(grammar, edited(code, edits)))


def _tidied(up_to_last_comment: str, rest: str) -> str:
    space = up_to_last_comment + rest
    if space.strip():  # a backslash, which joins lines
        return space
    if "\n" not in space:
        return " "
    return "\n" + space.rpartition("\n")[2]


def _numbered(prefix: str, taken: Collection[str]) -> Iterator[str]:
    return (name for n in itertools.count(1) if (name := f"{prefix}{n}") not in taken)
