"""Lets a program import the standard library without files, and reports the modules it lacks."""

import builtins
import importlib
import sys
import typing
import zlib
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from driftloop_sandbox.wasm.guest import numpy_comparisons, system

_LIBRARY = Path(typing.__file__).parent
# Any other module is compiled when it is imported, which takes a tenth of a second or so.
_PRELOADED = (
    "array ast base64 bisect calendar cmath collections contextlib copy dataclasses datetime "
    "decimal enum fractions functools hashlib heapq io itertools json math numbers operator queue "
    "random re socket statistics string struct textwrap time traceback typing unicodedata "
    "_strptime encodings.ascii encodings.latin_1"
)
# These are in the library, but need native code, data or system calls that WebAssembly lacks.
_UNUSABLE = "bz2 ctypes curses ensurepip idlelib lzma pty signal ssl tkinter tty turtle zoneinfo"

_sources: dict[str, tuple[bytes, Path]] = {}
_lacking: set[str] = set()
_lent: dict[str, Any] = {}
_import, _import_module = builtins.__import__, importlib.import_module


class _Lacking(ModuleType):
    """This stands for a module that is lacking. Importing one does no harm until it is used."""

    def __getattr__(self, name: str) -> NoReturn:
        system.stop("unavailable", f"the WebAssembly sandbox lacks the module {self.__name__}")


class _Importer:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in _sources:
            return None
        path = _sources[name][1]
        spec = ModuleSpec(name, self, origin=str(path), is_package=path.stem == "__init__")  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        packed, path = _sources[module.__spec__.name]  # type: ignore[union-attr]
        exec(compile(zlib.decompress(packed), path, "exec"), vars(module))


def install() -> None:
    for name in _PRELOADED.split():
        importlib.import_module(name)
    for name, path in _list_modules(_LIBRARY):
        _sources[name] = zlib.compress(path.read_bytes(), 1), path
    # The host's library counts too, since its Python may have modules that this one has dropped.
    known = {*Path(__file__).with_name("host_modules.txt").read_text().split(), "numpy"}
    known |= sys.stdlib_module_names
    _lacking.update(known - _sources.keys() - set(sys.builtin_module_names), _UNUSABLE.split())
    sys.meta_path[-1] = _Importer()  # in place of the one that searches folders
    builtins.__import__ = _checked_import  # type: ignore[assignment]
    importlib.import_module = _checked_import_module


def lend_numpy_comparisons() -> None:
    """Gives test scripts the little of numpy with which EvalPlus's tests compare numbers."""
    _lent["numpy"] = numpy = _Lacking("numpy")
    vars(numpy).update(numpy_comparisons.NAMES)


def _list_modules(folder: Path, package: str = "") -> Iterator[tuple[str, Path]]:
    for path in folder.iterdir():
        if path.suffix == ".py":
            yield (package + path.stem).removesuffix(".__init__"), path
        elif path.name not in _UNUSABLE.split() and (path / "__init__.py").exists():
            yield from _list_modules(path, f"{package}{path.name}.")


def _make_stand_in(name: str) -> Any:
    package = name.partition(".")[0]
    return _lent.get(package) or (_Lacking(package) if package in _lacking else None)


def _checked_import(
    name: str,
    globals: dict[str, Any] | None = None,
    locals: dict[str, Any] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> Any:
    # The library's own modules try optional imports, and must see them fail.
    is_from_library = level or (globals and "__file__" in globals)
    stand_in = None if is_from_library else _make_stand_in(name)
    return stand_in or _import(name, globals, locals, fromlist, level)


def _checked_import_module(name: str, package: str | None = None) -> Any:
    return _make_stand_in(name) or _import_module(name, package)
