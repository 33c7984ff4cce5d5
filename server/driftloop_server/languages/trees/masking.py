"""Finds and renames the functions and variables of a program, and removes its comments."""

from collections.abc import Callable, Mapping

from driftloop_server.languages.policy.masks import numbered_names
from driftloop_server.languages.trees.grammar import Grammar, NameKind
from driftloop_server.languages.trees.scopes import Binding, resolve_names
from driftloop_server.languages.trees.statements import read_statements, write_statements
from driftloop_server.languages.trees.syntax import COMMENT, Edit, edited

_STRINGS = frozenset({"string", "string_literal", "raw_string_literal", "char_literal", "regex"})


class Names:
    """These are the policy's FunctionNames and VariableNames, which document them.

    Variables that are declared in the stretch `header` of the code come first.
    """

    def __init__(self, grammar: Grammar, code: str, header: range = range(0)) -> None:
        self._grammar, self._tree = grammar, grammar.parse(code)
        self._uses = resolve_names(grammar, self._tree)
        self._bindings = list(dict.fromkeys(use.binding for use in self._uses if use.binding))
        self.taken = {use.node.text for use in self._uses}

        # A mask for a namesake of a library function would take the library's calls with it.
        namesakes = grammar.find_namesakes(self._uses)
        functions = (each for each in self._bindings if each.kind is NameKind.FUNCTION)
        self._functions = [each for each in functions if each not in namesakes]
        self.renamable = [each.name for each in self._functions if each.is_global]

        self._variables = [each for each in self._bindings if each.kind is NameKind.VARIABLE]
        ordered = sorted(self._variables, key=lambda each: each.start not in header)
        self.variables = list(dict.fromkeys(each.name for each in ordered))
        others = (u for u in self._uses if not (u.binding and u.binding.kind is NameKind.VARIABLE))
        self.other_names = {use.node.text for use in others}

    def rename_functions(self, masks: Mapping[str, str], mask_inner: Callable[[str], str]) -> str:
        new = {each: mask_inner(each.name) for each in self._functions if not each.is_global}
        wanted = {mask for name, mask in masks.items() if name != mask}
        for binding in self._bindings:
            if binding.is_global and binding.name in masks:
                new[binding] = masks[binding.name]
            elif binding.name in wanted and new.get(binding, binding.name) == binding.name:
                # Under its present name, it would hide the function that gets that name.
                new[binding] = next(numbered_names(f"{binding.name}_", self.taken))
        return self._renamed(new)

    def rename_variables(self, masks: Mapping[str, str]) -> str:
        return self._renamed({b: masks[b.name] for b in self._variables if b.name in masks})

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
            blanked.append(code[done : token.start])
            blanked.append("\n" if "\n" in token.text else " ")
            done = token.end
        elif is_token and token.parent is not token and token.type != "\n":
            if blanked or "\n" in code[gap : token.start]:
                space = _tidied("".join(blanked), code[done : token.start])
                edits.append(Edit(gap, token.start, space))
            blanked, gap, done = [], token.end, token.end
    edits.append(Edit(gap, len(code)))
    return write_statements(read_statements(grammar, edited(code, edits)))


def _tidied(up_to_last_comment: str, rest: str) -> str:
    space = up_to_last_comment + rest
    if space.strip():  # a backslash, which joins lines
        return space
    if "\n" not in space:
        return " "
    return "\n" + space.rpartition("\n")[2]
