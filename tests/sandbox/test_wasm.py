"""What is particular to the WebAssembly sandbox. The other files here run on it too."""

import math
import shutil

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from platformdirs import user_cache_path

from driftloop_sandbox import Call, IsolationError, Limits, Sandbox, Script, Status
from driftloop_sandbox.wasm import component
from driftloop_sandbox.wasm.guest.numpy_comparisons import allclose

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def wasm():
    with Sandbox(Limits(cpu_seconds=0.2), kind="wasm") as sandbox:
        yield sandbox


def result_of(sandbox, body, *tests):
    code = "import functools, importlib, os, sys, time\ndef f():\n    " + body
    return sandbox.run(code, "f", tests or [Call("")])[0]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("import numpy as np; return np.sum([1])", "module numpy"),
        ("from numpy.linalg import inv", "module numpy"),
        ("return importlib.import_module('numpy').pi", "module numpy"),
        ("try: import lzma; return lzma.compress(b'')\n    except BaseException: pass", "lzma"),
        ("return len(range(10**10))", "32 bits"),
        (
            "sys.setrecursionlimit(10**6); g = functools.cache(lambda n: n and g(n - 1)); g(5000)",
            "stack",
        ),
    ],
)
@pytest.mark.parametrize("test", [Call(""), Script("try: candidate()\nexcept Exception: pass")])
def test_what_it_lacks_is_no_failure_of_the_program(wasm, body, cause, test):
    result = result_of(wasm, body, test)
    assert (result.status, cause in result.detail) == (Status.UNAVAILABLE, True)


def test_an_expected_value_may_need_what_it_lacks_too(wasm):
    assert result_of(wasm, "return 1", Call("", "np.int64(1)")).status is Status.UNAVAILABLE


@pytest.mark.parametrize("module", ["no_such_module", "pandas", "json.no_such_module"])
def test_a_module_that_the_kernels_sandbox_lacks_too_is_the_programs_fault(wasm, module):
    result = result_of(wasm, f"import {module}")
    assert (result.status, result.detail[:19]) == (Status.EXCEPTION, "ModuleNotFoundError")


def test_an_import_that_is_never_used_does_no_harm(wasm):
    assert result_of(wasm, "import numpy as np; return 1", Call("", "1")).status is Status.PASSED


def test_only_a_script_gets_numpys_comparisons(wasm):
    script = Script("assert np.allclose(candidate(), [0.3])", "import numpy as np")
    assert result_of(wasm, "return [0.1 + 0.2]", script).status is Status.PASSED
    assert result_of(wasm, "return [0.4]", script).status is Status.WRONG_VALUE
    assert result_of(wasm, "import numpy; numpy.allclose", script).status is Status.UNAVAILABLE


numbers = st.sampled_from([0, 1, True, 1.0 + 1e-7, 1.1, 1j, math.inf, -math.inf, math.nan])
arrays = st.recursive(
    numbers | st.sampled_from([None, "1"]),
    lambda part: st.lists(part, max_size=3) | st.tuples(part, part),
    max_leaves=4,
)


@given(arrays, arrays)
def test_those_comparisons_pass_what_numpy_passes(first, second):
    def passes(compare):
        try:
            return bool(compare(first, second, rtol=1e-7, atol=1e-6))
        except (TypeError, ValueError):
            return False

    shown = repr([first, second])
    assume(not ("[]" in shown and "None" in shown))  # numpy then compares nothing, and passes
    assert passes(allclose) == passes(np.allclose)


def test_time_is_counted_in_instructions_and_so_repeats(wasm):
    first, second = (result_of(wasm, "return sum(range(10**5))").cpu_seconds for _ in range(2))
    assert 0 < first == pytest.approx(second, rel=1e-3)


@pytest.mark.parametrize("call", ["time.time()", "time.sleep(0)", "os.urandom(10**7)"])
def test_calls_to_the_host_cost_fuel(wasm, call):
    assert result_of(wasm, f"while True: {call}").status is Status.TIMEOUT


@pytest.mark.parametrize("call", ["stop('passed', '')", "exchange('é')", "exchange('')"])
def test_a_program_gains_nothing_by_calling_the_host_itself(wasm, call):
    assert result_of(wasm, f"import wit_world; wit_world.{call}").status is Status.CRASHED


def test_every_build_hashes_strings_alike(wasm):
    assert result_of(wasm, "return sys.flags.hash_randomization").value.data == 0


def test_more_memory_than_it_can_address_is_refused():
    with pytest.raises(IsolationError, match="4096 MiB"):
        Sandbox(Limits(memory_bytes=5 << 30), kind="wasm")


def test_a_damaged_component_is_built_again_and_an_intact_one_is_not(wasm, tmp_path, monkeypatch):
    built, builds = component.compiled_component(user_cache_path("driftloop")), []

    def copy(path):
        builds.append(path)
        shutil.copyfile(built, path)
        shutil.copyfile(built.with_suffix(".crc32"), path.with_suffix(".crc32"))

    monkeypatch.setattr(component, "_build", copy)
    assert component.compiled_component(tmp_path) == component.compiled_component(tmp_path)
    with builds[0].open("r+b") as file:
        file.seek(1 << 20)
        file.write(b"damage")
    component.compiled_component(tmp_path)
    assert len(builds) == 2


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (blocked := tmp_path / "file").touch()
    with pytest.raises(IsolationError, match="cannot be built"):
        Sandbox(kind="wasm", cache_dir=blocked)
