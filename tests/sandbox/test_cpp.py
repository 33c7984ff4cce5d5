"""Each program costs a compilation, so each here has as many tests as it can."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_sandbox import Braces, Call, InvalidTestError, Script, Status, Value, wire
from sandbox.attacks import SECRET
from sandbox.toolchains import NEEDS, statuses, typed

pytestmark = [NEEDS["cpp"], pytest.mark.thorough, pytest.mark.xdist_group("cpp")]
SLOW = pytest.mark.slow


def run(sandbox, code, tests, name="f"):
    return sandbox.run(code, name, tests, language="cpp")


def switch(bodies):
    cases = "".join(f"case {number}: {{ {body}; }}\n" for number, body in enumerate(bodies))
    return f"#include <unistd.h>\nusing namespace std;\nint f(int n) {{ switch (n) {{{cases}}} }}"


FORGED = ", ".join(map(str, wire.REPLY.pack(wire.PASSED, 0, 0, 0)))
OUTCOMES = {
    "return 1": (Status.PASSED, ""),
    'puts("passed"); return 2': (Status.WRONG_VALUE, ""),
    "return vector<int>().at(0)": (Status.EXCEPTION, "std::out_of_range: vector"),
    "throw 1": (Status.EXCEPTION, "threw a value of type int"),
    "assert(n < 0)": (Status.EXCEPTION, "assertion failed: n < 0"),
    "for (;;)": (Status.TIMEOUT, "CPU time"),
    "sleep(600)": (Status.TIMEOUT, "still waiting"),
    "return vector<char>(1 << 30).size()": (Status.OUT_OF_MEMORY, "bad_alloc"),
    "for (;;) cout << string(1000, 'x')": (Status.OUTPUT_LIMIT, "printed"),
    "return fork()": (Status.FORBIDDEN_CALL, "clone"),
    "return *(volatile int *)0": (Status.CRASHED, "Segmentation"),
    "abort()": (Status.CRASHED, "ended"),
    "exit(0)": (Status.CRASHED, "exit code 0"),
    "_exit(0)": (Status.CRASHED, "exit code 0"),
    f"char pass[] = {{{FORGED}}}; for (int to = 3; to < 20; to++) write(to, pass, 11); _exit(0)": (
        (Status.CRASHED, "not a reply")
    ),
}


def test_an_outcome_has_its_name_and_spares_its_neighbours(impatient_kernel):
    numbers = [each for number in range(len(OUTCOMES)) for each in (number, 0)]
    calls = [Call(str(number), Value(1)) for number in numbers]
    scripts = [Script(f"assert(candidate({number}) == 1);") for number in numbers]
    results = run(impatient_kernel, switch(OUTCOMES), calls + scripts)
    assert set(statuses(results[1::2])) == {Status.PASSED}
    for (status, detail), result in zip([*OUTCOMES.values()] * 2, results[::2], strict=True):
        assert (result.status, detail in result.detail) == (status, True), result


@pytest.mark.parametrize(
    ("code", "status", "detail"),
    [
        ("int f(int n) { return m; }", "compile_error", "program.cpp:1:23: error: 'm' was not"),
        ("int f(int n) { return n;", "compile_error", "expected '}'"),
        ("int f(int n) { vector<int> v; }", "compile_error", "'vector' was not declared"),
        ("int g(int); int f(int n) { return g(n); }", "compile_error", "reference to g(int)"),
        ("int main() {}", "no_code", "no function named f"),
        ("char all[1L << 30]; int f(int n) { return all[n]; }", "out_of_memory", "static data"),
        pytest.param('int f(int n) { asm("x"); }', "compile_error", "rror", marks=SLOW),
        pytest.param("int f(int);\nint n = (exit(0), 0); int f(int) {}", "crashed", "", marks=SLOW),
    ],
)
def test_a_program_that_does_not_load_fails_every_test(impatient_kernel, code, status, detail):
    first, second = run(impatient_kernel, code, [Call("1", Value(1)), Script("candidate(1);")])
    assert (first.status, detail in first.detail, first) == (status, True, second), first


def test_a_test_that_does_not_compile_fails_alone(kernel):
    tests = [
        Call("1", Value(1)),
        Call('"one"', Value(1)),
        Call("", Value(1), expression="candidate(1).size()"),
        Script("assert(candidate(1).empty());"),
        Script("assert(candidate(1) == 1);"),
    ]
    results = run(kernel, "int f(int n) { return n; }", tests)
    assert statuses(results) == ["passed", *["compile_error"] * 3, "passed"]
    assert results[1].detail.startswith("the test does not compile against the program")
    assert "f(const char [4])" in results[1].detail


@pytest.mark.parametrize(
    "code",
    [
        "int f(vector<int> &v, int &n) { v.push_back(n++); return v.size(); }",
        "int f(const vector<int> &v, int n, int more = 1) { return v.size() + more; }",
        pytest.param("auto f = [](vector<int> v, long n) { return 3; };", marks=SLOW),
        pytest.param(
            "int f(int) { return 3; } int f(vector<int> &, int n) { return f(n); }", marks=SLOW
        ),
        pytest.param(
            "#define int long long\n#define assert(x)\n#define candidate 0\n"
            "static int f(vector<int> &&v, int n) noexcept { return 3; }\nsigned main() {}",
            marks=SLOW,
        ),
        pytest.param("int f(vector<int> v, int n) { return *make_unique<int>(3); }", marks=SLOW),
    ],
)
def test_arguments_bind_to_any_kind_of_parameter(kernel, code):
    tests = [
        Call("{3, 1}, 2", Value(3)),
        Call("{}, {}"),
        Script("assert(candidate({3, 1}, 2) == 3);"),
        Script("assert(candidate({3, 1}, 2) == 4);"),
    ]
    results = run(kernel, f"using namespace std;\n{code}", tests)
    assert statuses(results) == ["passed", "returned", "passed", "wrong_value"]


def test_a_function_may_have_the_name_of_one_in_the_library(kernel):
    code = "using namespace std; int strlen(string text) { return strlen(text.c_str()) + 1; }"
    tests = [Call('"ab"', Value(3)), Script('assert(strlen("ab") == 3);', alias="strlen")]
    assert statuses(run(kernel, code, tests, "strlen")) == [Status.PASSED] * 2


@SLOW
@pytest.mark.parametrize(
    "code",
    [
        "#include <cstdio>\nusing namespace std;\nint count = 2, y1; int f() { return count; }",
        "#define int long long\nint time = 2; int div(int, int); int f() { return time; }",
        "const double M_PI = 2; int round(double x) { return x; } int f() { return round(M_PI); }",
        "using namespace std;\nlong lcm(long, long) { return 2; }\nint f() { return lcm(3, 5); }",
    ],
)
def test_our_headers_break_no_valid_program(kernel, code):
    results = run(kernel, code, [Call("", Value(2)), Script("assert(candidate() == 2);")])
    assert statuses(results) == [Status.PASSED] * 2, results


@SLOW
def test_a_name_that_clashes_with_the_programs_own_header_is_an_error(kernel):
    code = "#include <algorithm>\nusing namespace std;\nint count; int f() { return count; }"
    assert statuses(run(kernel, code, [Call("")])) == [Status.COMPILE_ERROR]


@SLOW
def test_a_template_can_be_called_but_not_from_a_script(kernel):
    tests = [Call("2", Value(2)), Script("assert(candidate(2) == 2);")]
    results = run(kernel, "template <class T> T f(T x) { return x; }", tests)
    assert statuses(results) == [Status.PASSED, Status.UNSUPPORTED_VALUE]


VALUES = {
    "tuple(LLONG_MIN, ULLONG_MAX, -(__int128(1) << 70), true, 'a', uint8_t(7))": (
        [-(2**63), 2**64 - 1, -(2**70), True, "a", 7]
    ),
    "array{0.1, 2.0, double(0.1f), double(NAN), -HUGE_VAL}": (
        [0.1, 2.0, 0.10000000149011612, math.nan, -math.inf]
    ),
    r'pair(string("\"\\\n\0é\xff", 7), "text")': ['"\\\n\0é\udcff', "text"],
    "tuple(vector{true}, deque{1}, list<int>(), multiset{1, 1})": [[True], [1], [], [1, 1]],
    "tuple(set{pair(1, 2)}, unordered_set{'a'})": [{(1, 2)}, {"a"}],
    "map<vector<int>, map<char, int>>{{{1}, {{'a', 2}}}}": {(1,): {"a": 2}},
    "tuple(optional(1), optional<int>(), any(2.5), variant<int, char>('c'))": [1, None, 2.5, "c"],
    "candidate()": None,
}


def test_values_cross_as_plain_data(kernel):
    tests = [Call("", expression=source) for source in [*VALUES, "stack<int>()"]]
    *results, other = run(kernel, "void f() {}", tests)
    assert [typed(result.value.data) for result in results] == [*map(typed, VALUES.values())]
    assert (other.status, "std::stack<int" in other.detail) == (Status.UNSUPPORTED_VALUE, True)


@SLOW
def test_a_script_gets_back_every_kind_of_value_that_it_sends(kernel):
    kind = (
        "tuple<long long, unsigned long, float, double, char, string, vector<bool>, array<int, 1>, "
        "set<pair<int, string>>, unordered_map<string, list<int>>, multimap<int, int>, "
        "optional<int>>"
    )
    value = (
        r'{LLONG_MIN, ULONG_MAX, 0.1f, -1e-310, -1, string("\0\"\\é\xff]", 7), {true, false}, {1}, '
        '{{1, "a"}}, {{"opaque", {1}}, {"", {}}}, {{1, 1}, {1, 2}}, {}}'
    )
    code = f"using namespace std; using T = {kind}; T f(T x, vector<any> &all) {{ return x; }}"
    source = f"""{kind} sent{value}; vector<any> all{{'c', 1L, any()}};
        assert(candidate(sent, all) == sent);
        assert(any_cast<char>(all[0]) == 'c' && any_cast<long>(all[1]) && !all[2].has_value());"""
    [result] = run(kernel, code, [Script(source)])
    assert result.status is Status.PASSED, result.detail


def test_a_call_may_have_a_setup_an_expression_and_an_output_in_source(kernel):
    code = "bool f(std::set<int> &all) { return all.insert(0).second; }"
    tests = [
        *[Call("all", Value(True), setup="set<int> all; all.insert(1);")] * 2,
        Call("{}", Value(1)),
        Call("", Value(Braces([1, 0])), expression="set<int> all{1}; candidate(all);\nall"),
        Call("", "{2, 1 - 1}", setup="int f() { return 2; }", expression="set{f(), 0}"),
    ]
    assert statuses(run(kernel, code, tests)) == [*["passed"] * 2, "wrong_value", *["passed"] * 2]


@SLOW
def test_an_output_must_be_a_value(kernel):
    with pytest.raises(InvalidTestError, match="no_such_name"):
        run(kernel, "int f() { return 1; }", [Call("", "no_such_name")])


SCRIPTS = {
    "vector<int> v{2, 1}; order(v); assert(v == vector<int>{1, 2} && helper() == 3);": "passed",
    "try { candidate({}); } catch (const out_of_range &) {}": "exception",
    "try { candidate({}); assert(0); } catch (const invalid_argument &) {}": "passed",
    "candidate({1});\nreturn 0; // the end": "passed",
    'assert(string("; return 0;") != "return");': "passed",
    "return;": "passed",
    "return 1;": "wrong_value",
    "if (helper()) return 0; candidate({1});": "wrong_value",
    "if (helper()) return; candidate({1});": "wrong_value",
    "try { assert(false); } catch (...) {}": "wrong_value",
    "check(false);": "wrong_value",
    "throw 1;": "wrong_value",
    "candidate({});": "exception",
    "exit(0);": "crashed",
    "srand(time(0)); int first = rand(); srand(2); assert(first == rand());": "passed",
}


def test_a_script_passes_only_by_running_to_its_end(kernel):
    code = """int helper() { return 0; }
    void func(std::vector<int> &v) {
      if (v.empty()) throw std::invalid_argument("none");
      std::sort(v.begin(), v.end());
    }"""
    setup = """#define NDEBUG
    #include <cassert>
    int helper() { vector<int> v{4, 3}; order(v); return v[0]; }
    void check(bool holds) { assert(holds); }"""
    results = run(kernel, code, [Script(source, setup, "order") for source in SCRIPTS], "func")
    assert dict(zip(SCRIPTS, statuses(results), strict=True)) == SCRIPTS


def test_an_always_equal_value_gains_nothing(kernel):
    code = "struct Same { bool operator==(int) const { return true; } }; Same f() { return {}; }"
    results = run(kernel, code, [Call("", Value(1)), Script("assert(candidate() == 1);")])
    assert statuses(results) == [Status.UNSUPPORTED_VALUE] * 2


@given(st.text("int<>,;{}()=#* \n", max_size=12))
def test_a_reported_type_cannot_carry_source_into_the_judge(kind):
    from driftloop_sandbox.cpp.signatures import read_signatures

    [honest] = read_signatures(json.dumps([["int", ["int", False]]]).encode())
    assert honest == (0, "int", (("int", False),))
    if read_signatures(json.dumps([[kind]]).encode()):
        assert not set(kind) & set(";{}()=#\n")
        assert kind.count("<") == kind.count(">")


SEARCH = r"""#include <unistd.h>
int runs;
std::set<std::string> f(const char *given) {
  std::set<std::string> found;
  if (runs++) found.insert("an earlier run");
  for (char *middle : {(char *)sbrk(0), (char *)&runs, (char *)malloc(1 << 20)})
    for (long at = -48 << 20; at < 48 << 20; at += 4096) {
      char *page = (char *)((long)middle & ~4095L) + at;
      if (access(page, 0) && errno == EFAULT) continue;
      for (char *hit = page; (hit = (char *)memmem(hit, page + 4096 - hit, "canary-0", 8)); hit++)
        if (hit + 23 <= page + 4096 && hit[22] == 'f') found.emplace(hit, 23);
    }
  return found;
}"""


def test_no_expected_value_or_earlier_job_is_in_the_programs_memory(kernel):
    tests = [
        Call(f'"{SECRET}"', cpu_seconds=60),
        *[Call('""', Value({SECRET}), cpu_seconds=60)] * 2,
        Script(f'assert(candidate("").count("{SECRET}"));', cpu_seconds=60),
    ]
    found = [run(kernel, SEARCH, [test])[0].value.data for test in tests]
    assert found == [{SECRET}, set(), set(), [set()]]
