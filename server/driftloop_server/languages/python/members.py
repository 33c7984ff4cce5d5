"""Tells the kinds of method apart, by the decorators that bind them to their class."""

import ast
from enum import StrEnum

from driftloop_server.languages.python.syntax import Function


class Kind(StrEnum):
    FUNCTION = "function"
    METHOD = "method"
    STATIC_METHOD = "static method"
    CLASS_METHOD = "class method"
    PROPERTY = "property"
    SETTER = "setter"
    DELETER = "deleter"

    @property
    def takes_an_instance(self) -> bool:
        return self not in (Kind.FUNCTION, Kind.STATIC_METHOD, Kind.CLASS_METHOD)


_BY_DECORATOR = {
    "staticmethod": Kind.STATIC_METHOD,
    "classmethod": Kind.CLASS_METHOD,
    "getter": Kind.PROPERTY,
    "setter": Kind.SETTER,
    "deleter": Kind.DELETER,
}
_BY_NAME = {
    "__new__": Kind.STATIC_METHOD,
    "__class_getitem__": Kind.CLASS_METHOD,
    "__init_subclass__": Kind.CLASS_METHOD,
}


def classify_method(method: Function) -> Kind:
    for decorator in method.decorator_list:
        if kind := read_binding(decorator):
            return kind
    return _BY_NAME.get(method.name, Kind.METHOD)


def read_binding(decorator: ast.expr) -> Kind | None:
    """Returns the kind of method that the decorator makes, or None if it only wraps a function."""
    name = ast.unparse(getattr(decorator, "func", decorator)).rpartition(".")[2]
    if "property" in name.lower():  # projects have their own, such as `lazy_property`
        return Kind.PROPERTY
    return _BY_DECORATOR.get(name)


def is_special(name: str) -> bool:
    """Says whether Python itself calls a method of this name, as it does `__eq__`."""
    return name.startswith("__") and name.endswith("__")


def has_no_body(function: Function) -> bool:
    """Says whether it has only a docstring, `pass`, `...` or `raise NotImplementedError`."""
    return all(map(_does_nothing, function.body))


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()):
            return True
        case ast.Raise(ast.expr() as error):
            return ast.unparse(error).startswith("NotImplementedError")
    return False
