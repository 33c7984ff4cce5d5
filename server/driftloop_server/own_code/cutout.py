"""Cuts one function out of a project, with the scaffold of statements that it needs."""

import ast
import copy
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

from driftloop_server.core.limits import past_the_limit
from driftloop_server.languages.python.members import read_binding
from driftloop_server.languages.python.module import SETTINGS, Module, is_import
from driftloop_server.languages.python.scaffold import SLOT
from driftloop_server.languages.python.scopes import list_bound_names
from driftloop_server.languages.python.syntax import Function, find_globals, list_names, parse
from driftloop_server.own_code.codebase import Codebase
from driftloop_server.own_code.functions import PublicFunction
from driftloop_server.own_code.marks import name_delegate
from driftloop_server.own_code.stand_ins import with_stand_ins

Chooser = Callable[[Module, Iterable[str], str], list[ast.stmt]]

WITH_ITS_NEEDS = "with the code that it needs, it"


class Cutout:
    """A cutout is one function with the statements that it needs.

    `choose` is the method of `Module` that says which those are. It raises LimitError if no
    program could hold even those that the function names.

    Attributes:
        code: All those statements, with the function or its class among them.
        measured: The function, as if it stood at the top level, and then any helper of its own to
            which it only hands its arguments.
    """

    def __init__(
        self, function: PublicFunction, codebase: Codebase, choose: Chooser = Module.definitions_for
    ) -> None:
        self._choose, self._function, self._codebase = choose, function, codebase
        # What calls a function as the module loads only shows it off, but a class may need that.
        self._under_test = "" if function.owner else function.root
        self._setups: dict[frozenset[str], list[ast.stmt]] = {}
        self._left_out: ast.stmt | None = None
        self._require_room()
        self.code = [*codebase.futures, *self._needed_by({function.root})]
        if function.owner:
            self._definition = self._find_method()
            self._binding = _list_binding_decorators(self._definition)
            method = copy.copy(self._definition)
            method.decorator_list = method.decorator_list[len(self._binding) :]
            self.measured = [method]
        else:
            own = [s for s in self.code if isinstance(s, Function) and s.name == function.root]
            self._definition, self._binding = own.pop(), []
            self.code = [each for each in self.code if each not in own]  # such as its overloads
            self.measured = [self._definition]
            self._add_delegates()

    def without(self, statement: ast.stmt) -> "Cutout":
        other = Cutout(self._function, self._codebase, self._choose)
        other._left_out = statement
        other.code.remove(statement)
        return other

    @cached_property
    def runnable_code(self) -> list[ast.stmt]:
        """Gives the code with a stand-in for each package that the sandbox lacks."""
        return with_stand_ins(self.code)

    @cached_property
    def scaffold(self) -> list[ast.stmt]:
        """Gives that code with a slot in the function's place."""
        [slot] = parse(f"def {self._definition.name}(): {SLOT}").body
        vars(slot).update(decorator_list=self._binding)
        kept = [each for each in self.runnable_code if each not in self.measured[1:]]
        return _replace_statement(kept, self._definition, slot)

    @property
    def own_imports(self) -> list[ast.stmt]:
        """Gives the imports that the function itself uses."""
        names = set().union(*map(list_names, self.measured))
        return [s for s in self.code if is_import(s) and list_bound_names([s]) & names]

    def setup_for(self, names: Iterable[str]) -> list[ast.stmt]:
        """Returns what tests that use these names need, beside the scaffold and the function."""
        wanted = frozenset(names) - {self._function.root}
        if wanted not in self._setups:
            rest = [each for each in self._needed_by(wanted) if self._is_only_for_tests(each)]
            self._setups[wanted] = [*self._codebase.futures, *rest] if rest else []
        return self._setups[wanted]

    def _is_only_for_tests(self, statement: ast.stmt) -> bool:
        if statement in self.measured[1:]:
            return True  # a program need not have the function's helper
        is_the_function = self._function.root in list_bound_names([statement])
        return not (is_the_function or statement in self._in_code)

    @cached_property
    def _in_code(self) -> set[ast.stmt | None]:
        return {*self.code, self._left_out}

    def _find_method(self) -> Function:
        """Finds it by its place, since `code` may have a copy of its class."""
        wanted = self._function.definition
        owners = (s for s in self.code if getattr(s, "name", None) == self._function.root)
        methods = (n for owner in owners for n in ast.walk(owner) if isinstance(n, Function))
        return next(m for m in methods if (m.name, m.lineno) == (wanted.name, wanted.lineno))

    def _add_delegates(self) -> None:
        """Leaves in the scaffold a helper that other code there needs too."""
        helpers = {each.name: each for each in self.code if isinstance(each, Function)}
        users = Counter(name for statement in self.code for name in list_names(statement))
        while helper := helpers.get(name_delegate(self.measured[-1])):
            users.subtract(list_names(self.measured[-1]))
            calls_itself = helper.name in list_names(helper)
            if helper in self.measured or users[helper.name] > calls_itself:
                return
            self.measured.append(helper)

    def _require_room(self) -> None:
        """Refuses the function before any work that would grow with all that it needs."""
        codebase, function = self._codebase, self._function
        names = {function.root} if function.owner else find_globals(function.definition).reads
        needed = (
            codebase.without_examples(each)
            for each in codebase.whole.walk_bindings(names)
            if getattr(each, "name", None) != self._under_test
        )
        if codebase.is_too_large(needed):
            raise past_the_limit("program_bytes", WITH_ITS_NEEDS)

    def _needed_by(self, names: Collection[str]) -> list[ast.stmt]:
        codebase = self._codebase
        near = codebase.whole.definitions_for({*names, SETTINGS, "*"})
        module = codebase.as_module(tuple(map(codebase.without_examples, near)))
        wanted = {*names, SETTINGS}
        if module.unbound(names):  # an `import *` may supply them
            wanted.add("*")
        return self._choose(module, wanted, self._under_test)


def _list_binding_decorators(method: Function) -> list[ast.expr]:
    """Lists `@property` or the like, and all that is applied after it."""
    decorators = method.decorator_list
    places = (place for place, each in enumerate(decorators, start=1) if read_binding(each))
    return decorators[: max(places, default=0)]


def _replace_statement(body: Sequence[ast.stmt], old: ast.stmt, new: ast.stmt) -> list[ast.stmt]:
    """Looks inside classes too, and changes no statement that it was given."""
    replaced = []
    for statement in body:
        if statement is old:
            statement = new
        elif isinstance(statement, ast.ClassDef):
            statement = copy.copy(statement)
            statement.body = _replace_statement(statement.body, old, new)
        replaced.append(statement)
    return replaced
