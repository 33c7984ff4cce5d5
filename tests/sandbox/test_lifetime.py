import json
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from driftloop_sandbox import Call, IsolationError, Sandbox, SandboxError, Status
from processes import eventually

PROGRAM = "import os\ndef f(source): return eval(source)"


def started_since(before):
    return set(psutil.Process().children(recursive=True)) - before


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it counts Linux's descriptors")
@pytest.mark.parametrize("count", [500, pytest.param(10_000, marks=pytest.mark.slow)])
def test_many_executions_leak_nothing(kind, count):
    script = Path(__file__).with_name("leaks.py")
    printed = subprocess.check_output([sys.executable, script, str(count), kind])
    before, warm, worn, closed = json.loads(printed)
    assert worn["processes"] <= 3  # the parent, the child forked in advance, and one being reaped
    assert abs(worn["descriptors"] - warm["descriptors"]) <= 1  # the socket of that child
    assert worn["bytes"] - warm["bytes"] < 1 << 20
    assert (closed["processes"], closed["descriptors"]) == (0, before["descriptors"])


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def spins(process):
    with suppress(psutil.NoSuchProcess):
        return process.cpu_times().user > 1 and not process.children()


def test_a_killed_parent_is_replaced(kind):
    before = started_since(set())
    with Sandbox(workers=1, kind=kind) as sandbox:
        first, *others = set(psutil.Process().children()) - before
        for parent in (first, *others):
            parent.kill()
        assert sandbox.run(PROGRAM, "f", [Call("'1'", "1")])[0].status is Status.PASSED


def test_a_closed_sandbox_gives_no_verdict(kind):
    with Sandbox(kind=kind) as sandbox:
        pass
    with pytest.raises(SandboxError, match="closed"):
        sandbox.run(PROGRAM, "f", [Call("'1'")])


def test_a_spinning_program_does_not_outlive_a_killed_host(kind):
    host = f"""
        from driftloop_sandbox import Call, Limits, Sandbox
        sandbox = Sandbox(Limits(cpu_seconds=600), kind={kind!r})
        print(flush=True)
        sandbox.run("def f(): any(iter(int, 1))", "f", [Call("")])
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(host)], stdout=-1) as process:
        process.stdout.readline()
        eventually(lambda: any(map(spins, psutil.Process(process.pid).children(recursive=True))))
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert len(descendants) >= (2 if kind == "kernel" else 1)
    eventually(lambda: not any(map(is_alive, descendants)))


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_systems_have_no_kernel_sandbox_even_when_unsafe(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(IsolationError, match=f"{platform}.*WebAssembly"):
        Sandbox(unsafe=True, kind="kernel")
