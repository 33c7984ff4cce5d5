import gc
import subprocess
import sys
import textwrap
import time

import psutil
import pytest

from driftloop_sandbox import Call, IsolationError, Sandbox, SandboxError, Script, Status

PROGRAM = "import os\ndef f(source): return eval(source)"
MIX = [
    *[[Call("'[1] * 100'", "[1] * 100")]] * 2,
    *[[Call("'1'", "1")]] * 14,
    [Script("assert candidate('1') == 1")],
    [Call("'1 / 0'")],
    [Call("'os._exit(0)'")],
    [Call("'os.fork()'")],
]


def started_since(before):
    return set(psutil.Process().children(recursive=True)) - before


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("count", [1000, pytest.param(10_000, marks=pytest.mark.slow)])
def test_many_executions_leak_nothing(count):
    gc.collect()  # or what earlier tests left open would close now, and hide a leak
    before, descriptors = started_since(set()), psutil.Process().num_fds()

    def after(executions):
        for number in range(executions):
            sandbox.run(PROGRAM, "f", MIX[number % len(MIX)])
        gc.collect()
        [parent] = set(psutil.Process().children()) - before
        both = psutil.Process(), parent
        return (
            len(started_since(before)),
            psutil.Process().num_fds(),
            sum(process.memory_info().rss for process in both),
        )

    with Sandbox(workers=1) as sandbox:
        warm, worn = after(500), after(count)
    assert worn[0] <= 3  # the parent, the child forked in advance, and one being reaped
    assert abs(worn[1] - warm[1]) <= 1  # the socket of the child forked in advance
    assert worn[2] - warm[2] < 1 << 20
    assert started_since(before) == set()
    assert psutil.Process().num_fds() <= descriptors


def test_a_killed_parent_is_replaced():
    before = started_since(set())
    with Sandbox(workers=1) as sandbox:
        [parent] = set(psutil.Process().children()) - before
        parent.kill()
        assert sandbox.run(PROGRAM, "f", [Call("'1'", "1")])[0].status is Status.PASSED


def test_a_closed_sandbox_gives_no_verdict():
    with Sandbox() as sandbox:
        pass
    with pytest.raises(SandboxError, match="closed"):
        sandbox.run(PROGRAM, "f", [Call("'1'")])


def test_a_spinning_program_does_not_outlive_a_killed_host():
    host = """
        from driftloop_sandbox import Call, Limits, Sandbox
        sandbox = Sandbox(Limits(cpu_seconds=600))
        print(flush=True)
        sandbox.run("def f(): any(iter(int, 1))", "f", [Call("")])
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(host)], stdout=-1) as process:
        process.stdout.readline()
        time.sleep(0.3)  # until it spins
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert len(descendants) >= 2
    for _ in range(300):
        if not any(map(is_alive, descendants)):
            break
        time.sleep(0.1)
    assert not any(map(is_alive, descendants))


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_systems_are_refused_even_when_unsafe(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(IsolationError, match=f"{platform}.*container"):
        Sandbox(unsafe=True)
