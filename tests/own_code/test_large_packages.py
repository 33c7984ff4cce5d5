"""The work of reading a package grows in step with its size, and the command stops when told."""

import gc
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from driftloop_server.core.limits import LIMITS
from driftloop_server.own_code.functions import public_functions
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.reasons import SkippedError
from driftloop_server.own_code.sources import find_project
from driftloop_server.own_code.task_maker import TaskMaker
from processes import INTERRUPTIBLE_COMMAND, SANDBOX, children_of, eventually


def public(name, body):
    return f'def {name}(x):\n    """Do it.\n\n    >>> {name}(1)\n    2\n    """\n    {body}\n'


def chain(n, body):
    steps = (f"def _h{i}(x):\n    {body.format(i=i, before=f'_h{i - 1}')}\n" for i in range(1, n))
    return "def _h0(x): return x\n" + "".join(steps)


def many_functions(n):
    return {"a": "".join(public(f"f{i:02}", f"return x + {i}") for i in range(n))}


def many_modules(n):
    source = "import math\nfrom . import common\n" + public("f", "return math.floor(common.N)")
    return {"common": "N = 1"} | {f"m{i}": source for i in range(n)}


def many_scripts(n):
    return {f"../script{i}": public("f", "return x") for i in range(n)}


def many_imports(n):
    imports = "".join(f"from ._m{i} import f{i:02}\n" for i in range(n))
    private = {f"_m{i}": public(f"f{i:02}", "return 1") + public("g", "return 2") for i in range(n)}
    return {"__init__": imports} | private | {f"other{i}": "" for i in range(n)}


def many_stars(n):
    stars = "".join(f"from .m{i} import *\n" for i in range(n))
    users = "".join(public(f"g{i:02}", f"return f{i:02}(x) + 1") for i in range(n))
    return {"a": stars + users} | {f"m{i}": public(f"f{i:02}", "return x") for i in range(n)}


def chain_of_stars(n):
    stars = "from .m{} import *\nfrom .m{} import *\n"
    return {
        f"m{i:03}": stars.format(f"{i + 1:03}", f"{i + 2:03}") + f"def _f(x{i}): return len(x{i})"
        for i in range(n)
    }


def chain_of_modules(n):
    source = "from .m{} import _h as before\ndef _h(x): return before(x) + 1"
    modules = {f"m{i}": source.format(i + 1) for i in range(n)} | {f"m{n}": "def _h(x): return x"}
    return modules | {"a": "from .m0 import _h\n" + public("f", "return _h(x) + 1")}


def chain_of_exports(n):
    modules = {f"m{i}": f"from .m{i + 1} import g" for i in range(n)}
    return modules | {f"m{n}": public("g", "return x")}


def chain_of_helpers(n):
    return {"a": chain(n, "return {before}(x) + 1") + public("f", f"return _h{n - 1}(x) + 1")}


def chain_of_delegates(n):
    return {"a": chain(n, "return {before}(x)") + public("f", f"return _h{n - 1}(x)")}


def chain_that_runs_on_loading(n):
    helpers = "SEEN = []\n" + chain(n, "SEEN.append({i}); return {before}(x)")
    calls = "".join(f"C{i} = _h{i}(1)\n" for i in reversed(range(n)))
    return {"a": helpers + calls + public("f", "return x + 1")}


SHAPES = [
    *(many_functions, many_modules, many_scripts, many_imports, many_stars),
    *(chain_of_stars, chain_of_modules, chain_of_exports),
    *(chain_of_helpers, chain_of_delegates, chain_that_runs_on_loading),
]


def write_package(folder, modules):
    (package := folder / "pkg").mkdir(parents=True)
    for name, source in ({"__init__": ""} | modules).items():
        (package / f"{name}.py").write_text(source)
    return folder


class ReachedTheSandboxError(Exception):
    pass


class NoSandbox:
    def run(self, *_, **__):
        raise ReachedTheSandboxError


def prepare_every_function(folder):
    """Does all that comes before each function's first run."""
    linker = Linker(project := find_project([str(folder)]))
    maker = TaskMaker(linker, NoSandbox(), {}, seed=0)
    for function in public_functions(project, linker):
        with pytest.raises(ReachedTheSandboxError):
            maker.make(function)


def count_lines_run(function, *arguments):
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        lines += 1
        return trace

    gc.disable()
    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(None)
        gc.enable()
    return lines


@pytest.mark.parametrize("shape", SHAPES)
def test_each_further_part_of_a_package_costs_the_same(tmp_path, shape):
    step = 5
    folders = [write_package(tmp_path / str(n), shape(n * step)) for n in (1, 2, 3)]
    prepare_every_function(folders[-1])  # fills the caches of patterns and docstrings
    small, middle, large = (count_lines_run(prepare_every_function, each) for each in folders)
    # One line for each pair of parts would add 2 * step**2.
    assert (large - middle) - (middle - small) < step**2
    assert middle - small > 100 * step


def test_imports_may_nest_deeper_than_the_stack(tmp_path):
    depth = sys.getrecursionlimit()
    linker = Linker(find_project([str(write_package(tmp_path, chain_of_exports(depth)))]))
    [definition] = linker.bodies[f"pkg.m{depth}"]
    assert linker.resolve_symbol("pkg.m0", "g") == definition.name


def test_a_function_that_needs_more_than_a_program_may_hold_is_skipped_unrun(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "program_bytes", 500)
    linker = Linker(project := find_project([str(write_package(tmp_path, chain_of_helpers(40)))]))
    [function] = public_functions(project, linker)
    with pytest.raises(SkippedError, match=r"with the code that it needs.*\(program_bytes\)"):
        TaskMaker(linker, NoSandbox(), {}, seed=0).make(function)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("number", "stage"),
    [
        (signal.SIGINT, "working"),
        pytest.param(signal.SIGINT, "starting", marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, "working", marks=pytest.mark.slow),
    ],
)
def test_a_stopped_command_waits_for_no_worker_and_leaves_no_process(tmp_path, number, stage):
    slow = "import time\n" + public("f", "return time.sleep(0.5) or x + 1")
    package = write_package(tmp_path, {"a": slow})
    command = [*INTERRUPTIBLE_COMMAND, "tasks", package, "--out", tmp_path / "tasks.jsonl"]
    (temporary := tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        env=os.environ | {"TMPDIR": str(temporary)},
    ) as process:
        try:
            [worker] = eventually(lambda: children_of(process, "spawn_main"))
            if stage == "working":
                eventually(lambda: children_of(worker, SANDBOX))
            family = psutil.Process(process.pid).children(recursive=True)
            if number == signal.SIGKILL:
                process.kill()
            else:
                if stage == "working":
                    worker.suspend()  # so that a command which waits for it never ends
                os.killpg(process.pid, number)
            eventually(lambda: process.poll() is not None and all(map(is_gone, family)))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        errors = process.stderr.read()
    if number == signal.SIGINT:
        assert (errors.split()[-1], "Traceback" in errors) == ("Aborted!", False)
        assert not list(temporary.iterdir())
