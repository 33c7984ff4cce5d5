"""What the sandbox says of each language's tools, and what becomes of their processes."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from driftloop_sandbox import Call, Limits, Sandbox, Script, Status, ToolchainError, Value
from processes import eventually
from sandbox.test_language_containment import BOMBS
from sandbox.test_lifetime import is_alive, spins, started_since
from sandbox.toolchains import LANGUAGES, NEEDS, TOOLS, statuses

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they need the kernel's sandbox")
SAME = {"javascript": "const f = (n) => n", "cpp": "int f(int n) { return n; }"}
SPINS = {"javascript": "function f() { for (;;); }", "cpp": "void f() { for (;;); }"}


def passes(sandbox, language):
    results = sandbox.run(SAME[language], "f", [Call("1", Value(1))], language=language)
    return statuses(results) == [Status.PASSED]


def test_python_is_always_there_and_an_unknown_language_never(kernel):
    python = kernel.toolchain("python")
    assert (python.version, python.refusal) == (f"Python {sys.version.split()[0]}", "")
    with pytest.raises(ValueError, match="python, javascript, cpp, and not 'cobol'"):
        kernel.run("", "f", [], language="cobol")


@pytest.mark.parametrize("language", LANGUAGES)
def test_asking_for_a_toolchain_precompiles_nothing_and_leaves_no_process(language, tmp_path):
    with Sandbox(kind="kernel", cache_dir=tmp_path) as sandbox:
        before = set(psutil.Process().children())
        toolchain = sandbox.toolchain(language)
        assert set(psutil.Process().children()) == before
    assert re.fullmatch(r"(Node\.js|g\+\+) \d+\.\d+\.\d+", toolchain.version)
    assert (toolchain.refusal, list(tmp_path.rglob("*.gch"))) == ("", [])


@pytest.mark.parametrize("language", TOOLS)
@pytest.mark.parametrize("script", [None, "echo hello", "echo 16.0.0 /bin/sh; echo gcc version 4"])
def test_a_missing_or_wrong_tool_is_refused(language, script, tmp_path, monkeypatch):
    if script:
        (tool := tmp_path / TOOLS[language]).write_text(f"#!/bin/sh\n{script}")
        tool.chmod(0o755)
    with Sandbox(kind="kernel") as sandbox:
        monkeypatch.setenv("PATH", str(tmp_path))
        assert "apt install" in sandbox.toolchain(language).refusal
        with pytest.raises(ToolchainError, match=r"cannot run here.*apt install"):
            passes(sandbox, language)


@pytest.mark.thorough
def test_webassembly_refuses_the_other_languages():
    with Sandbox(kind="wasm") as sandbox:
        assert all("WebAssembly" in sandbox.toolchain(language).refusal for language in TOOLS)


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_protection_that_does_not_hold_is_refused(language, monkeypatch):
    from driftloop_sandbox.kernel import seccomp

    with Sandbox(kind="kernel") as sandbox:
        allowing = seccomp.compiled_rules([], "ALLOW")
        monkeypatch.setattr(seccomp, "compiled_filter", lambda *_: allowing)
        assert re.search("not contained: .*sockets.*signals", sandbox.toolchain(language).refusal)


@NEEDS["javascript"]
@pytest.mark.thorough
def test_javascript_runs_without_a_compiler(tmp_path, monkeypatch):
    (tmp_path / "node").symlink_to(shutil.which("node"))
    with Sandbox(kind="kernel", cache_dir=tmp_path) as sandbox:
        monkeypatch.setenv("PATH", str(tmp_path))
        tests = [Script("console.assert(candidate(1) === 1)"), Script("console.assert(false)")]
        results = sandbox.run(SAME["javascript"], "f", tests, language="javascript")
    assert (statuses(results), list(tmp_path.rglob("*.node"))) == (["passed", "wrong_value"], [])


@NEEDS["javascript"]
def test_with_a_compiler_node_is_forked(kernel):
    code = "const f = () => process.pid"  # as Node.js noted it when it started
    runs = [kernel.run(code, "f", [Call("")], language="javascript") for _ in range(2)]
    assert (runs[0][0].value.data == runs[1][0].value.data) == bool(shutil.which("cc"))


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_host_with_many_open_files_can_start_a_worker(language):
    with Sandbox(kind="kernel") as sandbox, ExitStack() as files:
        assert not sandbox.toolchain(language).refusal
        for _ in range(100):
            files.enter_context(open(os.devnull))
        assert passes(sandbox, language)


@NEEDS["cpp"]
@pytest.mark.slow
def test_a_cleared_cache_is_built_again_and_blames_no_program(tmp_path):
    with Sandbox(kind="kernel", cache_dir=tmp_path) as sandbox:
        sandbox.run("void f() {}", "f", [Call("")], language="cpp")
        shutil.rmtree(tmp_path / "cpp")
        assert passes(sandbox, "cpp")


def test_what_is_built_once_is_built_again_only_if_damaged(tmp_path):
    from driftloop_sandbox.kernel.tools import built

    builds = []

    def made():
        folder = built(tmp_path, "x", [], lambda new: builds.append((new / "a").write_text("ab")))
        return folder / "a"

    assert (made() == made(), len(builds)) == (True, 1)
    made().write_text("a")
    assert (made().read_text(), len(builds)) == ("ab", 2)
    with pytest.raises(ToolchainError, match="cache folder"):
        built(made(), "x", [], print)


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
def test_killed_parents_are_replaced_and_nothing_leaks(language):
    before, descriptors = started_since(set()), psutil.Process().num_fds()
    with Sandbox(workers=2, kind="kernel") as sandbox:
        assert passes(sandbox, language)
        for parent in set(psutil.Process().children()) - before:
            parent.kill()
        with ThreadPoolExecutor(4) as threads:
            assert all(threads.map(passes, [sandbox] * 200, [language] * 200))
        assert len(started_since(before)) <= 13  # Python's, and two workers' parents and children
    eventually(lambda: not started_since(before))
    assert psutil.Process().num_fds() == descriptors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "code"),
    [
        *(pytest.param(language, SPINS[language], marks=NEEDS[language]) for language in TOOLS),
        pytest.param("cpp", BOMBS["an assembler loop"][0] + "void f();", marks=NEEDS["cpp"]),
    ],
)
def test_nothing_that_spins_outlives_a_killed_host(language, code):
    host = f"""
        from driftloop_sandbox import Call, Limits, Sandbox
        sandbox = Sandbox(Limits(cpu_seconds=600), kind="kernel")
        sandbox.run("", "f", [Call("")], language={language!r})
        print(flush=True)
        sandbox.run({code!r}, "f", [Call("")], language={language!r})
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(host)], stdout=-1) as process:
        process.stdout.readline()
        eventually(lambda: any(map(spins, psutil.Process(process.pid).children(recursive=True))))
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    eventually(lambda: not any(map(is_alive, descendants)))


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
def test_waiting_for_a_busy_cpu_is_not_a_timeout(language):
    """Twelve spinners on its one core hold the program for longer than it may sleep."""
    work = {
        "javascript": "f = (u) => { while ((u = process.cpuUsage()).user + u.system < 2e5); }",
        "cpp": "void f() { while (clock() < CLOCKS_PER_SEC / 5); }",
    }
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    spinners = []
    try:
        with Sandbox(Limits(cpu_seconds=0.4), kind="kernel") as sandbox:
            assert passes(sandbox, language)
            spin = [sys.executable, "-Sc", "while True: pass"]
            spinners += (subprocess.Popen(spin, start_new_session=True) for _ in range(12))
            results = sandbox.run(work[language], "f", [Call("")], language=language)
    finally:
        os.sched_setaffinity(0, cores)
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    assert statuses(results) == [Status.RETURNED]
