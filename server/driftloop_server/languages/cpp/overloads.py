"""Finds the functions that share a name with the library's, where a call may mean either.

Only types tell such calls apart. This follows the plainest ones, and doubts the rest.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from driftloop_server.languages.cpp.declarations import declared_by, parameter_nodes
from driftloop_server.languages.trees.scopes import Binding, Use, argument_count
from driftloop_server.languages.trees.syntax import Node, unwrapped

# The library's functions, by the numbers of arguments with which they can be called.
_BY_ARGUMENT_COUNT = {
    (1,): """abs labs llabs fabs sqrt cbrt exp exp2 log log2 log10 floor ceil round lround llround
        trunc sin cos tan asin acos atan isalnum isalpha isdigit islower isupper ispunct isspace
        isxdigit tolower toupper to_string strlen atoi atol atof size empty data begin end norm""",
    (2,): "pow fmod div remainder atan2 gcd lcm swap reverse distance advance strcmp make_pair",
    (1, 2): "next prev",
    (1, 2, 3): "max min minmax stoi stol stoll stoul stof stod",
    (1, 3): "remove move",
    (2, 3): """sort stable_sort unique max_element min_element is_sorted next_permutation hypot
        prev_permutation adjacent_find make_heap is_heap getline""",
    (3,): """count count_if find find_if fill copy rotate iota all_of any_of none_of for_each
        remove_if partition shuffle reverse_copy""",
    (3, 4): """accumulate binary_search lower_bound upper_bound clamp partial_sum nth_element
        partial_sort adjacent_difference""",
    (2, 3, 4, 5): "reduce",
    (3, 4, 5): "equal is_permutation mismatch search",
    (4, 5): "replace replace_if copy_if transform includes lexicographical_compare",
    (4, 5, 6): "merge inner_product set_union set_intersection set_difference",
}
_COUNTS = {name: counts for counts, names in _BY_ARGUMENT_COUNT.items() for name in names.split()}
_WIDTHS = ("int", "long", "longlong", "double")  # arithmetic on two of these gives the later
_LITERALS = {r"-?\d{1,9}": "int", r"(?i)-?\d+ll": "longlong", r"-?\d*\.\d*": "double"}


def find_namesakes(uses: Sequence[Use]) -> set[Binding]:
    """Returns the program's functions of which some call may really be the library's."""
    doubtful = [
        (node, binding)
        for node, binding, declares in uses
        if binding and binding.arities and not declares
        if argument_count(node) in _COUNTS.get(binding.name, ())
    ]
    if not doubtful:
        return set()
    types = _Types(uses)
    return {binding for node, binding in doubtful if not types.match_exactly(node, binding)}


class _Types:
    """A type is its text without spaces, `const`, `&` and `std::`. It is empty if not known."""

    def __init__(self, uses: Sequence[Use]) -> None:
        self._bindings = {use.node: use.binding for use in uses}
        self._declarations = defaultdict[Binding | None, list[Node]](list)
        for use in uses:
            if use.declares:
                self._declarations[use.binding].append(use.node)

    def match_exactly(self, name: Node, function: Binding) -> bool:
        """Says whether the call has an overload's very types, which no other function can beat."""
        arguments = name.parent.get("arguments")
        given = list(map(self._infer, arguments.parts)) if arguments else [""]
        for declared in self._declarations[function]:
            if declared.parent.type == "function_declarator":
                names = (
                    declared_by(p.get("declarator"))[0] for p in parameter_nodes(declared.parent)
                )
                if all(given) and given == [_declared_type(each) for each in names]:
                    return True
        return False

    def _infer(self, node: Node) -> str:
        node = unwrapped(node)
        match node.type:
            case "identifier":
                found = set(map(_declared_type, self._declarations[self._bindings.get(node)]))
                return found.pop() if len(found) == 1 else ""
            case "number_literal":
                fitting = (
                    t for pattern, t in _LITERALS.items() if re.fullmatch(pattern, node.text)
                )
                return next(fitting, "")
            case "binary_expression" if node["operator"].text in ("+", "-", "*", "/", "%"):
                sides = self._infer(node["left"]), self._infer(node["right"])
                return max(sides, key=_WIDTHS.index) if set(sides) <= set(_WIDTHS) else ""
            case "subscript_expression":
                container = self._infer(node["argument"])
                if container == "string":
                    return "char"
                return container[len("vector<") : -1] if container.startswith("vector<") else ""
            case "call_expression" if node["function"].text not in _COUNTS:
                return self._infer(node["function"])
        return ""


def _declared_type(name: Node | None) -> str:
    """Returns a variable's type, or what a function returns. It knows no pointer and no array."""
    if name is None:
        return ""
    owner = name.parent
    while owner.type in ("reference_declarator", "init_declarator", "function_declarator"):
        owner = owner.parent
    written = owner.get("type")
    if not written or written.text == "auto":
        return ""
    return re.sub(r"\bstd::|\s", "", written.text)
