"""A function that is cut out of its package behaves as it did there."""

import pytest

from driftloop_server.core.errors import LimitError
from driftloop_server.core.limits import LIMITS
from driftloop_server.own_code.codebase import Codebase
from driftloop_server.own_code.cutout import Cutout
from driftloop_server.own_code.functions import public_functions
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.naming import named, names_for
from driftloop_server.own_code.sources import find_project

OTHER = "N = 5\ndef g(): return N\ndef sum(xs): return 0\ndef _hidden(): return 1\n"


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("from .b import g\nN = 1\ndef f(): return g() + N", 6),
        ("from .b import g as h\ndef f():\n g = 1\n return h() + g", 6),
        ("import pkg.b\ndef f(N=2): return pkg.b.N * N", 10),
        ("from . import b as m\ndef f(): return sum([m.sum([1]), 2])", 2),
        ("from .b import *\n_hidden = 7\ndef f(): return sum([1]) + _hidden", 7),
        ("def f():\n from pkg.b import g\n return g()", 5),
        ("from .b import g\ng = (lambda old: lambda: old() + 1)(g)\ndef f(): return g()", 6),
        (
            "try:\n from ._fast import g\nexcept ImportError:\n from .b import g\n"
            "def f(): return g()",
            5,
        ),
        ("from . import b\nb.N = 9\ndef f(): return b.g()", 9),
        (
            "import os.path\nfrom math import floor as g\nfrom . import b\n"
            "def f(): return g(b.g() / 2) + len(os.path.sep)",
            3,
        ),
        ("def f(): return g() + C.N\nclass C:\n N = 2\nfrom .b import g", 7),
        ("import operator as op\ndef f(): return op.add(1, 2)", 3),
        ("n = 0\ndef _bump():\n global n\n n += 3\n_bump()\ndef f(): return n", 3),
    ],
)
def test_imports_within_a_package(tmp_path, source, value):
    (package := tmp_path / "pkg").mkdir()
    for name, text in {"__init__": "", "a": source, "b": OTHER}.items():
        (package / f"{name}.py").write_text(text)
    linker = Linker(project := find_project([str(package / "a.py")]))
    [function] = public_functions(project, linker)
    cutout = Cutout(function, Codebase(linker.statements))
    code = named(cutout.code, names_for(cutout.code, function.root, linker.respelled, []))
    exec(code, namespace := {})
    assert (namespace["f"](), "__s" in code) == (value, False)


def test_too_many_files_are_refused_and_one_too_large_is_left_out(tmp_path, monkeypatch):
    (tmp_path / "a.py").write_text("#" * (LIMITS["source_file_bytes"] + 1))
    (tmp_path / "b.py").write_text("")
    assert "(source_file_bytes)" in Linker(find_project([str(tmp_path)])).problems["a"]
    monkeypatch.setitem(LIMITS, "source_files", 1)
    with pytest.raises(LimitError, match="source_files"):
        find_project([str(tmp_path)])
