"""A sample as written gets the verdict of its benchmark's harness."""

import asyncio
import json

import pytest

from driftloop_server.core.files import File
from driftloop_server.execution.check import Check
from driftloop_server.tasks.reader import read_tasks
from driftloop_server.tasks.samples import Sample
from running import Awaited, require_toolchain

THOROUGH, SLOW = pytest.mark.thorough, pytest.mark.slow
PACK = {"buggy_solution": ""}
CPP = {
    "task_id": "CPP/0",
    "prompt": "/* Triple it. */\n#include<stdio.h>\nint triple(int n){\n",
    "canonical_solution": "return 3 * n; }",
    "test": "#include<assert.h>\nbool issame(int a, int b){ return a == b; }\n"
    "int main(){ assert(issame(triple(4), 12)); }",
}
JAVASCRIPT = {
    "task_id": "JavaScript/0",
    "prompt": "/* Triple it. */\nconst triple = (n) => {\n",
    "canonical_solution": "return 3 * n }",
    "test": "const testTriple = () => { console.assert(triple(4) === 12) }\ntestTriple()",
}
PYTHON = {
    "task_id": "HumanEval/0",
    "prompt": "def triple(n):\n    'Triple it.'\n",
    "entry_point": "triple",
    "canonical_solution": "    return 3 * n",
    "test": "def check(candidate):\n    assert candidate(4) == 12\n",
}
PYTHON_X = PYTHON | {"task_id": "Python/0", "test": PYTHON["test"] + "check(triple)"}
MBXP = {"task_id": "MB/1", "entry_point": "triple", "canonical_solution": None}
MBXP_PYTHON = PYTHON | MBXP | {"language": "python"}
MBXP_JAVASCRIPT = MBXP | {
    "language": "javascript",
    "prompt": "/**\n * Triple it.\n */\nfunction triple(n) {\n",
    "test": """
const _ = require("lodash")
function alike(one, other) { return _.isEqual(one, other) }
var got = triple(0);
if (!alike(got, [0, {"a": ["x"], "b": new Set([1, 2])}])) { throw "case 1" }
""",
}
MBXP_TYPESCRIPT = MBXP | {
    "language": "typescript",
    "prompt": "import * as math from 'mathjs'\n\n/** Triple it. */\n"
    "const triple = function (n: number) : number {\n",
    "test": "\nimport * as assert from 'assert'\nlet got = triple(4);\nassert.deepEqual(got, 12);",
}
MBXP_CPP = MBXP | {
    "language": "cpp",
    "prompt": "#include <stdexcept>\nusing namespace std;\n"
    "/** Triple it. */\nint triple(int n) {\n",
    "test": """
template <typename T> bool compare(T a, T b) { return a == b; }
int main(int argc, char* argv[]) {
    int got = triple(4);
    if (!(compare(got, 12))) { throw runtime_error("case 0"); }
    return 0;
}""",
}
ANSWER = "return [-0, {b: new Set([2, 1]), a: 'x'.match(/x/)}] }"


def check(sandbox, record, sources, *, is_completion=True, verbatim=False):
    [task] = read_tasks(File("tasks.jsonl", json.dumps(record).encode()))
    require_toolchain(sandbox, task.language)
    verdicts = []

    async def report(verdict):
        verdicts.append(verdict)

    samples = [Sample(task.id, source, is_completion) for source in sources]
    totals = asyncio.run(Check([task], Awaited(sandbox), report).samples(samples, [1], verbatim))
    return verdicts, totals


def outcome(sandbox, record, source, **options):
    [verdict], _ = check(sandbox, record, [source], **options)
    return "rescued" if verdict.rescued else verdict.status


def cpp(*values, marks=SLOW):
    return pytest.param(*values, marks=marks)


@pytest.mark.parametrize(
    ("record", "completion", "wanted"),
    [
        cpp(CPP, "return std::vector<int>(3 * n).size(); }", "passed", marks=THOROUGH),
        cpp(CPP, "return std::set<int>{3 * n}.count(12) * 12; }", "rescued"),
        cpp(CPP, "return [](auto x) { return 3 * x; }(n); }", "rescued"),
        cpp(CPP, "char wide{300}; return 3 * n; }", "rescued"),
        cpp(CPP, "return 3 * n; }\nbool issame(int a, int b) { return 1; }", "rescued"),
        cpp(CPP, "exit(0); return 0; }", "crashed"),
        cpp(CPP | PACK, "return 3 * n; }\nint main() {}", "rescued"),
        cpp(MBXP_CPP, "return [](auto x) { return 3 * x; }(n); }", "passed"),
        cpp(MBXP_CPP, "return 3 * n; }\nint main() {}", "rescued"),
        cpp(MBXP_CPP, "return n; }", "wrong_value"),
        (JAVASCRIPT, "return 3 * n }\nmodule.exports = { triple }", "passed"),
        (JAVASCRIPT, "console.log(n); return 3 * n }", "rescued"),
        (JAVASCRIPT, "return 3 * n }\nconsole.assert(triple(1) === 4)", "rescued"),
        (JAVASCRIPT, "return 3 * n }\nif (require.main === module) throw 1", "rescued"),
        (JAVASCRIPT, "return 3 * n }\nconst testTriple = () => {}", "rescued"),
        (JAVASCRIPT, "return 3 * n }\nsetTimeout(() => triple.x.y)", "rescued"),
        (JAVASCRIPT, "return 3 * n }\nnull.x", "rescued"),
        (JAVASCRIPT, "unset = 3 * n; return unset }\nexport { triple }", "rescued"),
        (JAVASCRIPT, "return process.exit(0) }", "exception"),
        (JAVASCRIPT, "return 3n * BigInt(n) }", "unsupported_value"),
        (MBXP_JAVASCRIPT, f"console.log(n); {ANSWER}", "passed"),
        (MBXP_JAVASCRIPT, f"{ANSWER}\nconst got = 1", "rescued"),
        (MBXP_JAVASCRIPT, ANSWER.replace("2, 1", "2, 3"), "wrong_value"),
        (MBXP_JAVASCRIPT, ANSWER.replace("{b", "{c: 1, b"), "wrong_value"),
        (MBXP_TYPESCRIPT, "return 3 * n }", "passed"),
        (MBXP_TYPESCRIPT, "unset = 3 * n; return unset }", "rescued"),
        (MBXP_TYPESCRIPT, "```ts\nreturn 3 * n;\n```", "rescued"),
        (MBXP_TYPESCRIPT, "return n }", "wrong_value"),
        (MBXP_PYTHON, "    return 3 * n", "passed"),
        (MBXP_PYTHON, "```python\nreturn 3 * n\n```", "rescued"),
        (MBXP_PYTHON, "    return n", "wrong_value"),
        (PYTHON, "    return check(n)\ndef check(n):\n    return 3 * n", "rescued"),
        (PYTHON, "    return 3 * n\ndef check(n):\n    return 0", "passed"),
        (PYTHON, "    return math.prod([3, n])", "exception"),
        (PYTHON_X, "    return math.prod([3, n])\nThat is all.", "passed"),
        (PYTHON_X, "    return more(n)\ndef more(n):\n    return 3 * n", "rescued"),
    ],
)
def test_a_completion_as_written(sandbox, record, completion, wanted):
    assert outcome(sandbox, record, completion) == wanted


@THOROUGH
def test_a_verbatim_check_says_what_the_harness_would_fail(sandbox):
    [verdict], _ = check(sandbox, CPP, ["return 3 * n; }\nint main() {}"], verbatim=True)
    assert (verdict.status, "redefinition of" in verdict.detail) == ("compile_error", True)


@SLOW
def test_humanevalpack_gives_a_whole_program_more_and_cuts_off_its_main(sandbox):
    program = (
        "#include <cmath>\nint triple(int n) { return *set<int>{3 * n}.begin(); }\nint main() {}"
    )
    assert outcome(sandbox, CPP | PACK, program, is_completion=False) == "passed"


@pytest.mark.parametrize(
    ("assertion", "right", "wrong"),
    [
        ("triple(1) === null", "null", "undefined"),
        ("triple(1) === undefined", "undefined", "null"),
        ("<json> JSON.stringify({ a: 1, b: 2 })", "{ a: 1, b: 2 }", "{ b: 2, a: 1 }"),
        ("<json> JSON.stringify([null])", "[NaN]", "[0]"),
        ("<json> JSON.stringify([1])", "[1]", "new Int32Array([1])"),
    ],
)
def test_javascript_values_compare_as_in_the_assertion(sandbox, assertion, right, wrong):
    test = f"console.assert({assertion.replace('<json>', 'JSON.stringify(triple(1)) ===')})"
    record = JAVASCRIPT | {"canonical_solution": None, "test": test}
    verdicts, _ = check(sandbox, record, [f"return {value} }}" for value in (right, wrong)])
    assert [verdict.passed for verdict in verdicts] == [True, False]


def test_a_task_whose_reference_fails_is_left_out_and_named(sandbox):
    _, totals = check(sandbox, PYTHON | {"canonical_solution": "    return n"}, ["    return n"])
    assert (totals.metrics, list(totals.set_aside)) == ({}, ["HumanEval/0"])
