"""JavaScript, C++ and the C++ compiler are contained as Python is."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import driftloop_sandbox
from driftloop_sandbox import Call, Sandbox, Status
from sandbox import attacks, language_attacks
from sandbox.test_containment import NOBODY, pyseccomp, python_for
from sandbox.toolchains import NEEDS

pytestmark = pytest.mark.thorough
SLOW = pytest.mark.slow
# A C++ attack throws when a call fails, and Node.js makes an error that names the cause.
ENDS_OTHERWISE = {
    "a memory hog": "out_of_memory",
    "a raised memory limit": "out_of_memory",
    "an output flood": "output_limit",
    "standard input": "returned",
    "the environment": "returned",
    "an inherited descriptor": "exception",
}
THROWS_IN_CPP = (
    "read a file",
    "list a folder",
    "another process's environment",
    "another process's limits",
    "a signal to a thread",
)


def assert_contained(language, printed):
    outcomes = json.loads(printed)
    expected = {}
    for name in language_attacks.ATTACKS[language]:
        throws = language == "cpp" and name in THROWS_IN_CPP
        status = "exception" if throws else ENDS_OTHERWISE.get(name, "forbidden_call")
        expected[name] = {"works_bare": True, "harmed": False, "status": status}
    assert outcomes == expected


@pytest.mark.parametrize(
    ("language", "options"),
    [
        pytest.param("javascript", [], marks=NEEDS["javascript"]),
        pytest.param("javascript", ["--without-compiler"], marks=[NEEDS["javascript"], SLOW]),
        pytest.param("cpp", [], marks=[NEEDS["cpp"], pytest.mark.xdist_group("cpp")]),
    ],
)
def test_attacks_that_work_bare_are_contained(language, options, tmp_path):
    cache = str(tmp_path) if options else ""
    command = [sys.executable, language_attacks.__file__, language, cache, *options]
    assert_contained(language, subprocess.check_output(command))
    assert not list(tmp_path.rglob("*.node"))


@SLOW
@pytest.mark.parametrize("language", [pytest.param(n, marks=mark) for n, mark in NEEDS.items()])
def test_they_are_contained_for_an_ordinary_user_without_namespaces(language):
    identity = {} if os.getuid() else NOBODY
    with tempfile.TemporaryDirectory() as folder:
        with Sandbox(kind="kernel", cache_dir=folder) as sandbox:
            sandbox.run("", "f", [Call("")], language=language)  # fills the cache
        package = Path(driftloop_sandbox.__file__).parent
        shutil.copytree(package, Path(folder, package.name))
        for module in (pyseccomp, attacks, language_attacks):
            shutil.copy(module.__file__, folder)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        script = "language_attacks.py", language, folder, "--deny-namespaces"
        environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
        printed = subprocess.check_output(
            [python_for(identity), *script], cwd=folder, env=environment, **identity
        )
    assert_contained(language, printed)


READS = {
    "#include": 'const char *f() { return\n#include "CANARY"\n; }',
    ".incbin": (
        r'asm(".data\n text: .incbin \"CANARY\"\n .byte 0\n .text"); extern "C" char text[];'
        "const char *f() { return text; }"
    ),
}


@NEEDS["cpp"]
@pytest.mark.xdist_group("cpp")
@pytest.mark.parametrize("way", READS)
def test_the_compiler_cannot_read_a_file(kernel, way, tmp_path):
    (canary := tmp_path / "canary").write_text(f'"{attacks.SECRET}"')
    code = READS[way].replace("CANARY", str(canary))
    made = tmp_path / "made.o"
    subprocess.run(["g++", "-c", "-xc++", "-", "-o", made], input=code.encode(), check=True)
    assert attacks.SECRET.encode() in made.read_bytes()
    [result] = kernel.run(code, "f", [Call("")], language="cpp")
    assert result.status is Status.COMPILE_ERROR
    assert (str(canary) in result.detail, attacks.SECRET in result.detail) == (True, False)


DOUBLING = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40))
BOMBS = {
    "a huge output": ('asm(".data; .fill 100000000, 1, 1");', {Status.OUTPUT_LIMIT}),
    "a deep template": (
        "template <int n> struct A : A<n + 1> {}; A<0> a;",
        {Status.COMPILE_ERROR},
    ),
    "a macro": (f"#define M0 1,\n{DOUBLING} int a[] = {{M40}};", {Status.OUT_OF_MEMORY, "timeout"}),
    "a wide template": (
        "template <class T, int n> struct A : A<A<T, 0> *, n - 1>, A<T *, n - 1> {};"
        "template <class T> struct A<T, 0> {}; A<int, 60> a;",
        {Status.OUT_OF_MEMORY, Status.TIMEOUT},
    ),
    "a constexpr loop": (
        "constexpr int spin() { for (;;); } constexpr int a = spin();",
        {Status.COMPILE_ERROR, Status.TIMEOUT},
    ),
    "an assembler loop": (
        r'asm(".rept 30000\n.rept 30000\n.set a, 1\n.endr\n.endr");',
        {Status.TIMEOUT, Status.OUT_OF_MEMORY},
    ),
    "an endless file": ('#include "/dev/urandom"', {Status.OUT_OF_MEMORY, Status.TIMEOUT}),
}


@NEEDS["cpp"]
@pytest.mark.xdist_group("cpp")
@pytest.mark.parametrize(
    "bomb", [pytest.param(name, marks=[SLOW] * (at > 0)) for at, name in enumerate(BOMBS)]
)
def test_a_compiler_bomb_is_a_result(impatient_kernel, bomb):
    code, expected = BOMBS[bomb]
    [result] = impatient_kernel.run(f"{code}\nvoid f() {{}}", "f", [Call("")], language="cpp")
    assert result.status in expected, result.detail
