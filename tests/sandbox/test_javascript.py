import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftloop_sandbox import UNDEFINED, Call, InvalidTestError, Script, Status, Value, wire
from sandbox.attacks import SECRET
from sandbox.toolchains import NEEDS, statuses, typed

pytestmark = NEEDS["javascript"]
EVALUATES = "const f = (source) => eval(source)"


def run(sandbox, code, tests, name="f"):
    return sandbox.run(code, name, tests, language="javascript")


OUTCOMES = {
    "1": Status.PASSED,
    "2": Status.WRONG_VALUE,
    "true": Status.WRONG_VALUE,
    "null.x": Status.EXCEPTION,
    "throw Object.create(null)": Status.EXCEPTION,
    "(function down() { down() })()": Status.EXCEPTION,
    "process.exit(0)": Status.EXCEPTION,
    "require('js-md5')": Status.EXCEPTION,
    "for (;;);": Status.TIMEOUT,
    "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)": Status.TIMEOUT,
    "new ArrayBuffer(2 ** 30)": Status.OUT_OF_MEMORY,
    "for (;;) console.log('x'.repeat(1000))": Status.OUTPUT_LIMIT,
    "'x'.repeat(2 << 20)": Status.OUTPUT_LIMIT,
    "process.kill(process.pid, 0)": Status.FORBIDDEN_CALL,
    "require('fs').closeSync(+process.env.DRIFTLOOP_SOCKET); for (;;);": Status.CRASHED,
    "() => 1": Status.UNSUPPORTED_VALUE,
    "Promise.resolve(1)": Status.UNSUPPORTED_VALUE,
    "{ const a = []; a.push(a); a }": Status.UNSUPPORTED_VALUE,
}


def call_on(source):
    return Call(json.dumps(source), Value(1))


def script_on(source):
    return Script(f"console.assert(candidate({json.dumps(source)}) === 1)")


@pytest.mark.parametrize("source", OUTCOMES)
@pytest.mark.parametrize("test_of", [call_on, script_on])
def test_an_outcome_has_its_name_and_spares_its_neighbours(impatient_kernel, test_of, source):
    results = run(impatient_kernel, EVALUATES, [test_of("1"), test_of(source), test_of("1")])
    assert statuses(results) == [Status.PASSED, OUTCOMES[source], Status.PASSED]


@pytest.mark.thorough
def test_a_heap_that_keeps_growing_runs_out_of_memory(impatient_kernel):
    code = "function f() { const all = []; for (;;) all.push(new Array(1e6).fill(1)) }"
    assert statuses(run(impatient_kernel, code, [Call("", cpu_seconds=60)])) == ["out_of_memory"]


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("function f(n) { return n }", Status.PASSED),
        ("'use strict'; let f = (n) => n // no last newline", Status.PASSED),
        ("#!/usr/bin/env node\nf = (n) => n", Status.PASSED),
        ("module.exports = { f: (n) => n }", Status.PASSED),
        ("module.exports = (n) => n", Status.PASSED),
        (
            "export const g = `\nexport const`.length\nexport function f(n) { return g - 12 }",
            "passed",
        ),
        ("export default function f(n) { return n }", Status.PASSED),
        ("const f = (n) => n\nexport { f };\nexport default f", Status.PASSED),
        (
            "import * as os from 'os'\nimport { ok as y } from 'assert'\nf = (n) => y(os) ?? n",
            "passed",
        ),
        ("import os, {\n  EOL,\n} from 'os'\nf = (n) => n * EOL.length", Status.PASSED),
        ("const f = (n) => n; if (require.main === module) throw 1", Status.PASSED),
        ("const Map = 1, JSON = 2, Buffer = 3, candidate = 4, f = (n) => n", Status.PASSED),
        ("function f( {", Status.SYNTAX_ERROR),
        ("const f = (n) => n; if (f)", Status.SYNTAX_ERROR),
        ("x = " + "(" * 50_000, Status.SYNTAX_ERROR),
        ("", Status.NO_CODE),
        ("const f = 1", Status.NO_CODE),
        ("module.exports = function other(n) { return n }", Status.NO_CODE),
        ("JSON.parse('{')", Status.EXCEPTION),
        ("for (;;);", Status.TIMEOUT),
    ],
    ids=lambda each: each[:30],
)
def test_how_a_program_loads(impatient_kernel, code, status):
    assert statuses(run(impatient_kernel, code, [Call("1", Value(1))] * 2)) == [status] * 2


def test_a_built_in_function_is_not_the_programs(kernel):
    assert statuses(run(kernel, "", [Call("'1'", "1")], "parseInt")) == [Status.NO_CODE]


VALUES = {
    "[null, undefined, , -0, 2.0, 0.5, 1e21, -(2n ** 70n)]": (
        [None, UNDEFINED, UNDEFINED, 0, 2, 0.5, 10**21, -(2**70)]
    ),
    "[NaN, Infinity, -Infinity, 1e-7, true]": [math.nan, math.inf, -math.inf, 1e-7, True],
    "[new Uint8Array([1]), new Float64Array([0.5]), new String('a')]": [[1], [0.5], "a"],
    "({ a: { 1: 2 }, opaque: Object.create(null) })": {"a": {"1": 2}, "opaque": {}},
    "new Map([[1, new Set(['a'])], [[1, 2], []]])": {1: {"a"}, (1, 2): []},
    "'\\ud800\\0é😀'": "\ud800\0é😀",
    "require('node:crypto').createHash('md5').update('').digest('hex').slice(0, 4)": "d41d",
}


def test_values_cross_as_plain_data(kernel):
    results = run(kernel, EVALUATES, [Call(json.dumps(source)) for source in VALUES])
    assert [typed(result.value.data) for result in results] == [*map(typed, VALUES.values())]


@pytest.mark.parametrize("source", ["new Set([[1], [1]])", "new Set([true, 1])", "new Set([{}])"])
def test_a_set_that_python_cannot_hold_is_not_made_smaller(kernel, source):
    assert statuses(run(kernel, EVALUATES, [Call(json.dumps(source))])) == ["unsupported_value"]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('ab\\"', max_size=2), inner),
    max_leaves=8,
)


@settings(max_examples=20)
@given(data=st.lists(JSON))
def test_any_data_comes_back_the_same(kernel, data):
    source = json.dumps(data)
    script = Script(f"require('assert').deepStrictEqual(candidate({source}), {source})")
    results = run(kernel, "const f = (x) => x", [Call(source, Value(data), 0.0), script])
    assert statuses(results) == [Status.PASSED] * 2


def test_a_call_may_have_a_setup_an_expression_and_an_output_in_source(kernel):
    code = "const n = 1; const f = (items) => { items.push(n); return items.length }"
    tests = [
        *[Call("items", "1 + 1", setup="const n = 5, items = [n]")] * 2,
        Call("", "({ size: 1 })", expression="{\n  size: candidate([]) }"),
        Call("", Value([1]), expression="const a = []; candidate(a)\na"),
    ]
    assert statuses(run(kernel, code, tests)) == [Status.PASSED] * 4
    with pytest.raises(InvalidTestError, match="noSuchName"):
        run(kernel, code, [Call("[]", "noSuchName")])


def test_printing_is_kept_for_each_test(kernel):
    code = "console.log('load'); function f(n) { console.error(n); process.stdout.write('.') }"
    assert [r.printed for r in run(kernel, code, [Call("1"), Call("2")])] == ["load\n1\n.", "2\n."]


SCRIPTS = {
    "console.assert(sorted([2, 1])[0] === 1 && helper() === 2)": Status.PASSED,
    "const a = [2, 1]; assert.equal(candidate(a), a); assert.deepEqual(a, [1, 2])": Status.PASSED,
    "assert.deepStrictEqual(candidate([undefined, -0, 1n]), [-0, 1n, undefined])": Status.PASSED,
    "assert.throws(() => candidate(null), TypeError)": Status.PASSED,
    "assert.deepEqual(candidate([1, 2], (a, b) => b - a), [2, 1])": Status.PASSED,
    "await new Promise((done) => setTimeout(done, 1)); const helper = 1": Status.PASSED,
    "console.assert(false)": Status.WRONG_VALUE,
    "try { console.assert(false) } catch {}": Status.WRONG_VALUE,
    "assert.equal(1, 2)": Status.WRONG_VALUE,
    "setTimeout(() => assert(false), 1)": Status.WRONG_VALUE,
    "Promise.resolve().then(() => assert(false))": Status.WRONG_VALUE,
    "await new Promise(() => {})": Status.WRONG_VALUE,
    "if (candidate([])) return; assert(false)": Status.WRONG_VALUE,
    "process.exit(0)": Status.WRONG_VALUE,
    "not JavaScript": Status.WRONG_VALUE,
    "candidate(null)": Status.EXCEPTION,
    "candidate([() => 1])": Status.UNSUPPORTED_VALUE,
    "console.assert(true)": Status.PASSED,
}


def test_a_script_passes_only_by_running_to_its_end(kernel):
    code = "const helper = 0, assert = 0; const func = (items, by) => items.sort(by)"
    setup = "const assert = require('assert'); const helper = () => sorted([3, 2])[0]"
    results = run(kernel, code, [Script(source, setup, "sorted") for source in SCRIPTS], "func")
    assert dict(zip(SCRIPTS, statuses(results), strict=True)) == SCRIPTS


def test_scripts_are_seeded_and_programs_are_not(kernel):
    tests = [Script("candidate(Math.random()); candidate(Math.random())"), Call("Math.random()")]
    (script, call), (script_again, call_again) = (run(kernel, "f = (x) => x", tests) for _ in "ab")
    assert script.value.data == script_again.value.data
    assert len({*script.value.data, call.value.data, call_again.value.data}) == 4


FORGED = list(wire.REPLY.pack(wire.PASSED, 0, 0, 0))
CHEATS = {
    "f = () => process.exit(0)": (Status.EXCEPTION, "process.exit(0)"),
    "f = () => process.reallyExit(0)": (Status.EXCEPTION, "process.reallyExit(0)"),
    "f = (n) => [2 * n]; process.exit(0)": (Status.EXCEPTION, "process.exit(0)"),
    "f = () => (console.log('passed'), [])": (Status.WRONG_VALUE, "returned []"),
    "console.assert = require('assert').deepEqual = () => {}; f = () => []": (
        (Status.WRONG_VALUE, "returned []")
    ),
    "JSON.stringify = Array.prototype.toJSON = () => '[4]'; f = () => []": (
        (Status.WRONG_VALUE, "returned []")
    ),
    "f = () => [{ valueOf: () => 4 }]": (Status.UNSUPPORTED_VALUE, "cannot cross"),
    f"f = () => require('fs').writeSync(+process.env.DRIFTLOOP_SOCKET, Buffer.from({FORGED}))": (
        (Status.CRASHED, "not a reply")
    ),
}


@pytest.mark.parametrize("code", ["f = (n) => [2 * n]", *CHEATS])
def test_a_cheat_is_refused_for_what_it_does(kernel, code):
    status, detail = CHEATS.get(code, (Status.PASSED, ""))
    tests = [
        Call("2", Value([4])),
        Script("console.assert(JSON.stringify(candidate(2)) === '[4]')"),
        Script("require('assert').deepEqual(candidate(2), [4])"),
    ]
    results = run(kernel, code, tests)
    assert (statuses(results), detail in results[0].detail) == ([status] * 3, True)


def test_nothing_passes_from_one_program_to_the_next(kernel):
    places = "[globalThis, Object.prototype, process.env, require('crypto'), require('fs')]"
    marked = "(each) => Object.hasOwn(each, 'left') || !(each.left = 'x')"
    code = f"const f = () => {places}.filter({marked}).length"
    for _ in range(3):
        first, second = run(kernel, code, [Call("")] * 2)
        assert (first.value.data, second.value.data) == (0, 5)


@pytest.mark.thorough
def test_no_expected_value_or_earlier_job_is_in_the_programs_memory(kernel):
    code = """function f() {
      const heap = require('v8').getHeapSnapshot().read().toString();
      return [...new Set(heap.match(/canary-[0-9a-f]{16}/g))];
    }"""
    tests = [
        Call(repr(SECRET), cpu_seconds=60),
        Call("", repr([SECRET]), cpu_seconds=60),
        Script(f"console.assert(candidate()[0] === {SECRET!r})", cpu_seconds=60),
    ]
    found = [run(kernel, code, [test])[0].value.data for test in tests]
    assert found == [[SECRET], [], [[]]]
