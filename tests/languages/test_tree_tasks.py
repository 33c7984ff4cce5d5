"""Reading tasks in JavaScript, TypeScript and C++ from benchmarks and from source files."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_sandbox import Status
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.core.language import Masking, Program
from driftloop_server.core.task import Test
from driftloop_server.execution.check import Check
from driftloop_server.languages import language_named
from driftloop_server.tasks.reader import read_tasks
from driftloop_server.tasks.samples import Sample
from running import Awaited, execution_of, require_toolchain

JAVASCRIPT = {
    "task_id": "JavaScript/0",
    "prompt": "/* It doubles. */\nconst twice = (n) => n * 2\n\n"
    "/* Halve each.\n  Keep order.\n  */\nconst halves = (xs) => {\n",
    "canonical_solution": "  return xs.map((x) => x / 2)\n}\n",
    "test": """const testHalves = () => {
      console.assert(JSON.stringify(halves([
        2, 4,
      ])) === JSON.stringify([1, 2]))
      console.assert(halves([2]) == 1)
      const n = 3
      console.assert(halves([twice(n)])[0] === n)
    }
    testHalves()""",
}
CPP = {
    "task_id": "CPP/0",
    "prompt": "/*\nHalve each.\n*/\n#include<vector>\nusing namespace std;\n"
    "vector<float> halves(vector<int> xs){\n",
    "canonical_solution": "    vector<float> o;\n    for (int x : xs) o.push_back(x / 2.0);\n"
    "    return o;\n}\n",
    "test": """#include<assert.h>
    bool issame(vector<float> a, vector<float> b){
        if (a.size() != b.size()) return false;
        for (int i = 0; i < a.size(); i++) if (abs(a[i] - b[i]) > 1e-4) return false;
        return true;
    }
    int main(){
        assert (issame(halves({1, 4}), {0.5, 2}));
        for (int n = 0; n < 3; n++) assert (halves({2 * n})[0] == n);
        return 0;
    }""",
}
NATIVE = {"id": "t", "text": "t", "entry_point": "f"}


def task_in(record):
    [task] = read_tasks(File("tasks.jsonl", json.dumps(record).encode()))
    return task


def test_a_javascript_benchmark_gives_calls_where_they_mean_the_same():
    task = task_in(JAVASCRIPT)
    assert (task.language, task.entry_point) == ("javascript", "halves")
    assert task.text == "Halve each.\nKeep order."
    assert task.context == "/* It doubles. */\nconst twice = (n) => n * 2"
    call, loose, together = task.tests
    assert call == Test("[2, 4]", "[1, 2]", exact=True)
    assert (loose.script.count("\n"), together.script.count("\n")) == (0, 1)


def test_a_cpp_benchmark_keeps_its_tolerance_and_hides_its_text():
    task = task_in(CPP | {"entry_point": "misspelled"})
    assert (task.language, task.entry_point, task.text) == ("cpp", "halves", "Halve each.")
    assert (task.tests[0], task.tolerance) == (Test("{1, 4}", "{0.5, 2}"), 1e-4)
    assert task.context == "#include<vector>\nusing namespace std;"


def test_a_comparison_that_sorts_stays_a_script():
    sorting = CPP["test"].replace("if (a.size()", "sort(a.begin(), a.end()); if (a.size()")
    assert all(test.script for test in task_in(CPP | {"test": sorting}).tests)


@pytest.mark.parametrize("record", [JAVASCRIPT, pytest.param(CPP, marks=pytest.mark.thorough)])
def test_samples_are_judged_as_written_and_then_extracted(sandbox, record):
    task, verdicts, right = task_in(record), [], record["canonical_solution"]
    require_toolchain(sandbox, task.language)

    async def report(verdict):
        verdicts.append((verdict.status, verdict.rescued))

    sources = right, f"Sure:\n```\n{record['prompt']}{right}```", right.replace("/ 2", "/ 3")
    samples = [Sample(task.id, source, is_completion=True) for source in sources]
    asyncio.run(Check([task], Awaited(sandbox), report).samples(samples, [1], verbatim=False))
    assert verdicts == [(Status.PASSED, False), (Status.PASSED, True), (Status.WRONG_VALUE, False)]


@pytest.mark.parametrize(
    ("language", "code", "test"),
    [
        ("ts", "const f = (xs: number[]) => xs;", {"input": "[1] as number[]", "output": "[1]"}),
        (
            "ts",
            "const f = (n: number) => n;",
            {"script": "const n: 1 = 1; console.assert(f(n))"},
        ),
        ("js", "export const f = (n) => n;", {"input": "4", "output": "2 + 2"}),
        (
            "c++",
            "auto f(std::vector<int> v) { return v; }",
            {"input": "[3, 1]", "output": "[3, 1]"},
        ),
    ],
)
def test_a_test_is_source_in_the_tasks_language(sandbox, language, code, test):
    task = task_in(NATIVE | {"language": language, "code": code, "tests": [test]})
    assert execution_of(Program(code, "f"), task, sandbox).passed


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (JAVASCRIPT | {"prompt": "def halves(xs):\n"}, "`prompt` is not JavaScript"),
        (JAVASCRIPT | {"prompt": "const halves = (xs) => {\n"}, "has no comment"),
        (JAVASCRIPT | {"test": "console.assert(true)"}, "never calls halves"),
        (CPP | {"test": "int main( {"}, r"`test` is not C\+\+"),
        ({"task_id": "1", "text": "", "code": "", "test_list": ["x"], "lang": "js"}, "only Python"),
        (NATIVE | {"language": "js", "code": "x", "tests": [{"input": "1) + (2"}]}, "`input` of"),
        (
            NATIVE | {"language": "cpp", "code": "x", "tests": [{"input": "", "output": ""}]},
            "empty",
        ),
    ],
)
def test_a_bad_task_is_refused_with_its_cause(record, message):
    with pytest.raises(BadRequestError, match=message):
        task_in(record)


SOURCE = """// A licence.

/**
 * Joins the words.
 * @param {string[]} words
 * @example
 * join(["a)", "b"]); // => "a) b"
 * console.log(join([])); // ''
 * assert.equal(join(["c"]), "c");
 * join(["d"]) === "d"
 * join(["e"])
 * @returns {string} The sentence.
 */
const join = (words) => words.join(SPACE);
const SPACE = " ", unused = 0;

/** Shouts.
 * >>> shout("a")
 * 'A'
 */
function shout(word) { return join([word]).toUpperCase(); }
"""


def test_a_source_file_gives_tasks_whose_examples_no_model_sees():
    join, shout = read_tasks(File("words.mjs", SOURCE.encode()))
    assert join.text == "Joins the words.\n@param {string[]} words\n@returns {string} The sentence."
    assert [test.output for test in join.tests] == ['"a) b"', "''", '"c"', '"d"', None]
    assert shout.tests == (Test('"a"', "'A'"),)
    masked = language_named("javascript").mask_task(shout, Masking.NONE)
    assert "Joins the words" in masked.signature.context
    assert '"a' not in masked.code


def documented(example, definition="function pick(xs) { return xs[0]; }"):
    lines = "".join(f" * {line}\n" for line in f"Picks.\n@example\n{example}".split("\n"))
    source = f"import curry from './curry.js';\n/**\n{lines} */\n{definition}"
    [task] = read_tasks(File("a.js", source.encode()))
    return task


@pytest.mark.parametrize(
    ("example", "tests"),
    [
        (
            "_.pick([1]);\n// => 1\n\nR.pick([]); //=> undefined",
            [("[1]", "1"), ("[]", "undefined")],
        ),
        ("var xs = [\n  2\n];\n\n_.pick(xs);\n// => 2;", [("[\n2\n]", "2")]),
        ("// Which?\nconst result = pick(\n  [3]\n)\n//=> 3", [("[3]", "3")]),
        ("pick([[4]])\n// => [\n//   4\n// ]", [("[[4]]", "[\n4\n]")]),
        ("const got = pick([5]); // got will be 5, as it is first", [("[5]", "5")]),
        ("pick([1], (x) => Math.abs(x)) // => 1 (or so)", [("[1], (x) => Math.abs(x)", "1")]),
        ("pick([1]) // => the first", [("[1]", None)]),
        ("```js\nconst xs = [7];\npick(xs); // 7\nshow(xs);\n```", [("[7]", "7")]),
        ("assert.equal(lib.pick([6]), 6)", [("[6]", "6")]),
        ("// returns 4\npick([4]);\n// returns 9\npick([9]);", [("[4]", "4"), ("[9]", "9")]),
        ("const got = pick([2]);\nconsole.log(got); // 2", [("[2]", "2")]),
    ],
)
def test_examples_are_read_as_packages_write_them(example, tests):
    task = documented(example)
    assert ([(test.input, test.output) for test in task.tests], task.text) == (tests, "Picks.")


@pytest.mark.parametrize(
    "example",
    [
        "pick(unknown) // => 1",
        "pick([1])(2) // => 1",
        "pick([1]).length // => 1",
        "map([[1]], pick) // => [1]",
        "pick(null) // throws",
        "pick([Date.now()]) // => 1",
        "pick([() => 1]) // => a function",
        "const xs = [1];\nxs.unshift(2);\npick(xs) // => 2",
        "const box = new Box();\nbox.pick([1]) // => 2",
        "pick([1",
    ],
)
def test_an_example_that_cannot_be_a_test_is_skipped(example):
    task = documented(f"{example}\npick([9]) // => 9")
    assert (task.tests, task.text) == ((Test("[9]", "9"),), "Picks.")


def test_prose_after_a_plain_example_stays_in_the_text():
    comment = "/** Picks.\n * Example:\n * pick([1]) // => 1\n *\n * Empty lists give nothing.\n */"
    [task] = read_tasks(File("a.js", f"{comment}\nconst pick = (xs) => xs[0];".encode()))
    assert task.tests == (Test("[1]", "1"),)
    assert task.text.endswith("Empty lists give nothing.")


def test_the_comment_may_stand_above_an_overload():
    source = (
        "/** Picks.\n * @example pick<number>([1]) // 1\n */\n"
        "export function pick<T>(xs: T[]): T;\nexport function pick(xs: any[]) { return xs[0]; }"
    )
    [task] = read_tasks(File("a.ts", source.encode()))
    assert (task.tests, "[1]" in task.code) == ((Test("[1]", "1"),), False)


def test_an_example_keeps_its_objects_and_its_functions(sandbox):
    task = documented(
        "var o = {};\nfunction same(a, b) { return a === b }\npick(o, o, same) // => true",
        "var pick = curry(function pick(a, b, by) { return by(a, b); });",
    )
    assert execution_of(Program(task.code, "pick"), task, sandbox).passed


@given(st.lists(st.sampled_from([*"()[]{}',;=\n 1x", "pick(", "// =>", "var x = ", "assert("])))
def test_no_example_refuses_its_file(parts):
    assert documented(f"pick([9]) // => 9\n{''.join(parts)}").tests[0] == Test("[9]", "9")


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("a.ts", "\nfunction f( {", "a.ts, line 2"),
        ("a.cc", "// It is one.\nint f() { return 1; }", "whose comment's examples call it"),
    ],
)
def test_a_bad_source_file_is_refused_with_its_line(name, source, message):
    with pytest.raises(BadRequestError, match=message):
        read_tasks(File(name, source.encode()))
