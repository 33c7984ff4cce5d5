"""Makes JavaScript of TypeScript, by erasing its types. It checks none of them."""

import json
from collections.abc import Iterator
from itertools import pairwise

from driftloop_server.languages.javascript.grammar import is_property
from driftloop_server.languages.javascript.literals import data_of
from driftloop_server.languages.trees.syntax import Edit, Node, edited

_ANNOTATIONS = frozenset(
    {"type_annotation", "type_predicate_annotation", "asserts_annotation", "type_parameters"}
    | {"type_arguments", "implements_clause"}
)
_DECLARATIONS = frozenset(
    {"interface_declaration", "type_alias_declaration", "ambient_declaration", "index_signature"}
    | {"function_signature", "method_signature", "abstract_method_signature"}
)
_MODIFIERS = frozenset({"accessibility_modifier", "override_modifier", "readonly", "abstract"})
# In these, `?` and `!` speak of types.
_MARKED = frozenset(
    {"optional_parameter", "public_field_definition", "method_definition", "variable_declarator"}
    | {"non_null_expression"}
)


def erasures(tree: Node) -> Iterator[Edit]:
    """Yields the edits that erase the types. Those inside an erased part are dropped with it."""
    for node in tree.walk(_ANNOTATIONS | _DECLARATIONS | {"enum_declaration"}):
        if node.type in _DECLARATIONS or _is_only_declared(node):
            yield Edit(node.start, node.end, ";")
        elif node.type in _MODIFIERS or (node.type in ("?", "!") and node.parent.type in _MARKED):
            yield Edit(node.start, node.end)
        elif node.type in ("as_expression", "satisfies_expression"):
            yield Edit(node.parts[0].end, node.end)
        elif node.type == "enum_declaration":
            yield Edit(node.start, node.end, _enumeration(node))
        elif node.type == "formal_parameters" and node.parts and node.parts[0].has("this"):
            yield Edit(node.parts[0].start, node.parts[1].start if node.parts[1:] else node.end - 1)
        elif node.type == "method_definition" and node["name"].text == "constructor":
            yield _assignments(node)
        for before, child in pairwise([None, *node.children]):
            # No line may end before `=>`, so the space before an annotation goes too.
            if child and child.type in _ANNOTATIONS:
                is_last = before and child.field == "return_type"
                yield Edit(before.end if before and is_last else child.start, child.end)


def _is_only_declared(node: Node) -> bool:
    if node.type == "import_statement":
        return node.has("type")
    return node.type == "public_field_definition" and node.has("declare", "abstract")


def _assignments(constructor: Node) -> Edit:
    """Assigns the parameters that declare properties, as soon as there is a `this`."""
    body = constructor["body"]
    names = [each["pattern"].text for each in constructor["parameters"].parts if is_property(each)]
    calls = (part.end for part in body.parts if part.text.startswith(("super(", "super (")))
    place = next(calls, body.start + 1)
    return Edit(place, place, "".join(f"; this.{name} = {name};" for name in names))


def _enumeration(node: Node) -> str:
    """Builds the object, in which a number also leads back to its member's name."""
    name, body = node["name"].text, node["body"]
    mentioned = {part.text for part in body.walk() if part.type == "identifier"}
    lines, following = [], "0"
    for member in body.parts:
        key, given = member.get("name") or member, member.get("value")
        label = data_of(key) if key.type == "string" else key.text
        slot = f"{name}[{json.dumps(label)}]"
        lines.append(f"{slot} = {_erased(given) if given else following};")
        lines.append(f'if (typeof {slot} === "number") {name}[{slot}] = {json.dumps(label)};')
        lines += [f"const {label} = {slot};"] * (label in mentioned and label != name)
        following = f"{slot} + 1"
    return f"var {name} = (({name}) => {{ {' '.join(lines)} return {name}; }})({name} || {{}});"


def _erased(node: Node) -> str:
    edits = (Edit(e.start - node.start, e.end - node.start, e.text) for e in erasures(node))
    return edited(node.text, edits)
