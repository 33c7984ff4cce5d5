"""Makes JavaScript of TypeScript, by erasing its types. It checks none of them."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise

from driftloop_server.languages.javascript.grammar import NAMESPACES, JavaScriptGrammar, is_property
from driftloop_server.languages.javascript.literals import read_data
from driftloop_server.languages.trees.syntax import Edit, Node, edited

_ANNOTATIONS = frozenset(
    {"type_annotation", "type_predicate_annotation", "asserts_annotation", "type_parameters"}
    | {"type_arguments", "implements_clause"}
)
_DECLARATIONS = frozenset(
    {"interface_declaration", "type_alias_declaration", "ambient_declaration", "index_signature"}
    | {"function_signature", "method_signature", "abstract_method_signature"}
)
_NODE_MODULE = re.compile(r"node:.*|(assert|buffer|crypto|events|fs|os|path|url|util)(/\w+)?")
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
        elif node.type == "import_statement":
            yield from _import(node)
        elif node.type in NAMESPACES and node.is_named:
            yield from _namespace(node)
        elif node.type == "import_alias":
            yield Edit(node.start, node.children[0].end, "const")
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
        return node.has("type") or _is_unused(node)
    return node.type == "public_field_definition" and node.has("declare", "abstract")


def _is_unused(statement: Node) -> bool:
    """Says whether an import gives only types, or nothing that is used. The compiler drops it."""
    if (source := statement.get("source")) and _NODE_MODULE.fullmatch(source.text[1:-1]):
        return False  # it cannot fail, and a test may use what its setup imports
    names = {node.text for node in statement.walk() if node.type == "identifier"}
    others = statement.inside(()).walk(_ANNOTATIONS | _DECLARATIONS | {"import_statement"})
    used = {node.text for node in others if node.type.endswith("identifier")}
    return bool(names) and not names & used


def _import(statement: Node) -> Iterator[Edit]:
    """Rewrites `import fs = require("fs")`, and drops the types among what is imported."""
    if statement.has("import_require_clause"):
        yield Edit(statement.start, statement.children[0].end, "const")
    for listed in (node for node in statement.walk() if node.type == "named_imports"):
        values = (each.text for each in listed.parts if not each.has("type"))
        yield Edit(listed.start, listed.end, f"{{ {', '.join(values)} }}")


def _namespace(node: Node) -> Iterator[Edit]:
    """Makes a function of its body, which fills the object as each export is declared."""
    path, body = node["name"].text.split("."), node["body"]
    owner = " ".join(f"{'.'.join(path[:depth])} ??= {{}};" for depth in range(1, len(path) + 1))
    inherited = ", ".join(sorted(_exported_earlier(node) - _declared_names(body)))
    opening = f"var {path[0]}; {owner} (($namespace) => {{ let {{ {inherited} }} = $namespace;"
    yield Edit(node.start, body.start + 1, opening)
    for statement in (part for part in body.parts if part.type == "export_statement"):
        yield Edit(statement.start, statement.children[0].end)
        # Accessors keep the property and the variable the same when either is assigned.
        properties = (
            f'Object.defineProperty($namespace, "{name}", {{ get: () => {name}, '
            f"set: ($value) => {{ {name} = $value; }}, enumerable: true, configurable: true }});"
            for name in _declared_names(statement)
        )
        yield Edit(statement.end, statement.end, f"; {' '.join(properties)}")
    yield Edit(body.end - 1, body.end, f"}})({node['name'].text});")


def _exported_earlier(namespace: Node) -> set[str]:
    """Returns what earlier blocks of the same namespace export, which this one can name."""
    names = set[str]()
    for other in namespace.inside(()).walk():
        is_earlier = other.type in NAMESPACES and other.is_named and other.end <= namespace.start
        if is_earlier and other["name"].text == namespace["name"].text and other.get("body"):
            exports = (part for part in other["body"].parts if part.type == "export_statement")
            names.update(*map(_declared_names, exports))
    return names


def _declared_names(node: Node) -> set[str]:
    """Returns the values that a block or a statement declares in its own scope."""
    grammar, names = JavaScriptGrammar(), set[str]()
    scope = node if node.type in grammar.blocks else node.parent
    for part in node.walk(_DECLARATIONS):
        if part.type in _DECLARATIONS or part.inside(grammar.scopes) is not scope:
            continue
        for declaration in grammar.declarations(part):
            if declaration.scope is not part:  # names in its own scope are its parameters
                names.add(declaration.name.text)
    return names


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
        label = read_data(key) if key.type == "string" else key.text
        slot = f"{name}[{json.dumps(label)}]"
        lines.append(f"{slot} = {_erased(given) if given else following};")
        lines.append(f'if (typeof {slot} === "number") {name}[{slot}] = {json.dumps(label)};')
        if label in mentioned and label != name:  # a later member may be computed from this one
            lines.append(f"const {label} = {slot};")
        following = f"{slot} + 1"
    return f"var {name} = (({name}) => {{ {' '.join(lines)} return {name}; }})({name} || {{}});"


def _erased(node: Node) -> str:
    edits = (Edit(e.start - node.start, e.end - node.start, e.text) for e in erasures(node))
    return edited(node.text, edits)
