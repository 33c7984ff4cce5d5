"""Finding the program in replies in JavaScript, TypeScript and C++."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_server.core.language import Masking, Unusable, UnusableReplyError
from driftloop_server.core.task import Task
from driftloop_server.languages import language_named
from driftloop_server.languages.cpp.stand_ins import with_stand_ins

# Each reply is written once, with these in place of what the languages write differently.
WORDS = {
    "javascript": {"<f>": "function", "<xs>": "xs", "<n>": "n", "<let>": "const"},
    "typescript": {"<f>": "function", "<xs>": "xs: number[]", "<n>": "n: number", "<let>": "const"},
    "cpp": {"<f>": "int", "<xs>": "vector<int> xs", "<n>": "int n", "<let>": "int"},
}
DEMONSTRATIONS = {
    "javascript": "const shown = func([1]);\nconsole.log(shown);\nmodule.exports = { func };",
    "typescript": "const shown: number = func([1]);\nconsole.log(shown);\nexport default func;",
    "cpp": "int main() {\n  cout << func({1}) << endl;\n  return 0;\n}",
}
HEADER = "<f> func(<xs>) {"
RIGHT, WRONG = (f"{HEADER}\n  return xs[{n}];\n}}" for n in (0, 1))
HELPER = "<f> first(<xs>) {\n  return xs[0];\n}"
WITH_HELPER = f"{HEADER}\n  return first(xs);\n}}"
RARE_CPP = [
    *"x ,(){}[]=*.?;\"'\n1",
    "->*",
    "va_arg(",
    "new ",
    "typeid",
    "operator",
    "throw x",
    "/*",
]


class Case:
    def __init__(self, name):
        self.language = language_named(name)
        self.masked = self.language.mask_task(task_of(name, self.filled(RIGHT)), Masking.FUNCTIONS)

    def filled(self, text):
        name = self.language.name
        for mark, word in (WORDS[name] | {"<tag>": name, "<demo>": DEMONSTRATIONS[name]}).items():
            text = text.replace(mark, word)
        return text

    def extract_code(self, reply, **options):
        return " ".join(self.masked.extract_code(self.filled(reply), **options).split())

    def status(self, reply, **options):
        with pytest.raises(UnusableReplyError) as raised:
            self.extract_code(reply, **options)
        return raised.value.status


def task_of(language, code, context=""):
    return Task(
        id="t",
        text="t",
        code=code,
        entry_point="func",
        tests=(),
        context=context,
        language=language,
    )


@pytest.fixture(scope="module", params=WORDS)
def case(request):
    return Case(request.param)


@pytest.mark.parametrize(
    "reply",
    [
        RIGHT,
        f"```<tag>\n{RIGHT}",
        f"```<tag>\n{RIGHT}\n```\nThat's it: `func` returns {{the first}} (if any.",
        f"Here's the function:\n\n{RIGHT}\n\nIt doesn't check the length.",
        f"```\n{RIGHT}\n\n<demo>\n```",
        f"```<tag>\n{RIGHT}\n```\nUse it so:\n```<tag>\n<demo>\n```\nOutput:\n```\n1\n```",
        f"<think>\n```<tag>\n{WRONG}\n```\n</think>\n```<tag>\n{RIGHT}\n```",
        f"```<tag>\n{WRONG}\n```\nSorry, here is the fix:\n```<tag>\n{RIGHT}\n```",
        f"```<tag>\n{RIGHT}\n```\nAlternatively:\n```<tag>\n{WRONG}\n```",
        f"```<tag>\n{RIGHT}\n```\nIt starts with:\n```<tag>\n{HEADER}\n```",
        f"```<tag>\n{RIGHT}\n```\nThe key line:\n```<tag>\nreturn xs[1];\n```",
        f"```<tag>\n{HEADER}\n  // your code\n}}\n\n{RIGHT}\n```",
        f"{WRONG}\n\n// The corrected version\n{RIGHT}",
        f"{RIGHT}\n\n// Alternatively\n{WRONG}",
        f"```<tag>\n{HEADER}\n{RIGHT}\n```",
        f"```<tag>\n{HEADER}\n  return xs[0];\n```",
        f"```<tag>\n{HEADER}\n```\nSure:\n```<tag>\n{RIGHT}\n```",
        "  return xs[0];\n}",
        "  return xs[0];\n",
        "The body is:\n```<tag>\nreturn xs[0];\n```",
        f"  return xs[0];\n}}\n\n{WRONG}\n\n<f> other(<n>) {{\n  return",
        f"  return xs[0];\n}}\n<|endoftext|>{WRONG}",
        RIGHT.replace("func(", "head("),
        RIGHT.replace("func(", "head(") + "\n\n<demo>".replace("func", "head"),
        RIGHT.replace("\n", " /* \u00e9\U0001f600 */\r\n"),
        f"1. The code:\n   ```<tag>\n   {HEADER}\n     return xs[0];\n   }}\n   ```",
    ],
)
def test_the_function_is_found(case, reply):
    assert (
        case.extract_code(reply) == case.extract_code(RIGHT) == " ".join(case.masked.code.split())
    )


@pytest.mark.parametrize(
    "reply",
    [
        f"{HELPER}\n\n{WITH_HELPER}\n\n<f> unused(<n>) {{ return n; }}",
        f"```<tag>\n{HELPER}\n```\nand then\n```<tag>\n{WITH_HELPER}\n```",
        f"{HELPER}\n{WITH_HELPER.replace('func(', 'solve(')}",
        f"```<tag>\n{HELPER.replace('0', '1')}\n{WITH_HELPER}\n```\nCorrected:\n```\n{HELPER}\n```",
    ],
)
def test_a_helper_is_taken_from_wherever_it_is(case, reply):
    assert case.extract_code(reply) == case.extract_code(f"{HELPER}\n{WITH_HELPER}")
    assert "xs[0]" in case.extract_code(reply)


def test_a_helper_in_a_later_block_stands_where_it_would_in_one_block(case):
    reply = f"```<tag>\n{WITH_HELPER}\n```\nwhere\n```<tag>\n{HELPER}\n```"
    assert case.extract_code(reply) == case.extract_code(f"{WITH_HELPER}\n{HELPER}")
    assert "xs[0]" in case.extract_code(reply)


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("I can't write func(xs), sorry.", Unusable.NO_CODE),
        ("```python\ndef func(xs):\n    return xs[0]\n```", Unusable.NO_CODE),
        (f"```<tag>\n{HEADER}\n  // to do\n}}\n```", Unusable.NO_CODE),
        (f"```<tag>\n{HEADER}\n  return xs[0;\n}}\n```", Unusable.SYNTAX_ERROR),
        (f"{HELPER}\n{HEADER}\n  return first(xs) +;\n}}", Unusable.SYNTAX_ERROR),
        (f"{HELPER.replace('0]', '0')}\n{WITH_HELPER}", Unusable.SYNTAX_ERROR),
        (f"{HEADER}\n  if (xs[1]) {{\n    return 1;\n  return 0;\n}}", Unusable.SYNTAX_ERROR),
        (f"<think>\n{RIGHT}", Unusable.TRUNCATED),
    ],
)
def test_a_reply_without_a_program_says_why(case, reply, status):
    assert case.status(reply) is status


def test_a_reply_that_ends_before_its_helper_is_truncated(case):
    cut = f"```<tag>\n{WITH_HELPER}\n\n// Now the hel"
    assert case.status(cut, truncated=True) is Unusable.TRUNCATED


def test_a_helper_that_is_only_handed_on_is_missed_too():
    cut = f"```js\n{HEADER}\n  return xs.map(twice);\n}}\n\nfunction twice(n) {{\n  return n *"
    assert Case("javascript").status(cut, truncated=True) is Unusable.TRUNCATED


def test_brackets_in_a_regular_expression_do_not_end_a_function():
    code = "function func(xs) { return xs.join().replace(/[{'(]/g, ''); }"
    assert Case("javascript").extract_code(f"{code}\n\nThat's all.") == code


def test_a_fence_in_a_string_is_text():
    code = "function func(xs) {\n  return `\n```\n\n// kept  \n`;\n}".replace("```", r"\`\`\`")
    assert Case("javascript").masked.extract_code(code) == code


@pytest.mark.parametrize(
    "reply",
    [
        "export function func(xs) { return xs[0]; }",
        "export default function (xs) { return xs[0]; }",
        "export const head = (xs) => xs[0];",
        "module.exports = function (xs) { return xs[0]; };",
        "exports.head = xs => xs[0]",
        "func = function (xs) { return xs[0] }",
        "class Solution { static head(xs) { return xs[0]; } }",
    ],
)
def test_each_way_to_define_a_function_in_javascript_is_read(reply):
    code = Case("javascript").extract_code(reply)
    assert "func" in code.replace("function", "")
    assert "xs[0]" in code
    assert "export" not in code


def test_what_fills_a_table_or_extends_a_prototype_stays():
    kept = [
        "const table = [];",
        "for (let i = 0; i < 9; i++) table.push(i);",
        "Array.prototype.head = function () { return this[0]; };",
        "function func(xs) { return table[xs.head()] + func.base; }",
        "func.base = 0;",
    ]
    reply = "\n".join([*kept, "console.log(table);", "for (const n of table) func([n]);"])
    assert Case("javascript").extract_code(reply) == " ".join(kept)


def test_a_cut_arrow_function_has_not_visibly_ended():
    reply = "```js\nconst func = (xs) => xs\n  .map(Number)"
    assert ".map(Number)" in Case("javascript").extract_code(reply)
    assert Case("javascript").status(reply, truncated=True) is Unusable.SYNTAX_ERROR


def test_helpers_after_a_begun_header_are_moved_before_it_in_cpp():
    code = Case("cpp").extract_code(
        f"{HEADER} return odd(xs[0]); }}\n"
        "int odd(int n) { return n ? even(n - 1) : 0; }\n"
        "int even(int n) { return n ? odd(n - 1) : 1; }"
    )
    assert code.startswith("int helper_1(int n); int helper_2(int n) {")
    assert code.endswith("int func(vector<int> xs) { return helper_1(xs[0]); }")


def test_a_method_of_solution_is_called_in_cpp():
    reply = "class Solution {\npublic:\n  int head(vector<int>& v) { return v[0]; }\n};"
    assert Case("cpp").extract_code(reply).endswith("{ return Solution().head(xs); }")


def test_a_function_in_a_namespace_is_called_in_typescript():
    reply = "namespace Lists { export function func(xs: number[]) { return xs[0]; } }"
    assert Case("typescript").extract_code(reply).endswith("{ return Lists.func(xs); }")


def test_a_macro_that_hides_syntax_is_left_to_the_compiler():
    reply = f"#define EACH(x) for (int x : xs)\n{HEADER}\n  EACH(x) return x;\n  return 0;\n}}"
    assert "(x) return x;" in Case("cpp").extract_code(reply)


def test_the_signature_has_only_the_includes_that_its_header_needs():
    code = (
        "#include <numeric>\n#include <vector>\nusing namespace std;\n#define big long long\n"
        "int secret() { return 0; }\nbig func(vector<int> xs) { return secret(); }"
    )
    signature = language_named("cpp").read_signature(task_of("cpp", code))
    assert str(signature) == (
        "#include <vector>\nusing namespace std;\n#define big long long\n\n"
        "big func(vector<int> xs) {"
    )


@pytest.mark.parametrize(
    ("name", "usage"),
    [
        ("javascript", "const { func } = require('./func');\nconsole.log(func([1]));"),
        ("javascript", "const func = require('solution').func;\nfunc([1]);"),
        ("javascript", "const { func, first } = await import('../lib.mjs');"),
        ("typescript", "import func, { first } from './func';\nconst n: number = func([1]);"),
        ("typescript", "import { func } from 'my-package';\nfunc([1]);"),
        ("cpp", '#include "func.h"\nint main() { return func({1}); }'),
        ("cpp", "#ifndef FUNC_H\n#define FUNC_H\nint func(vector<int> xs);\n#endif // FUNC_H"),
    ],
)
@pytest.mark.parametrize("between", ["\n```\nIn another file:\n```<tag>\n", "\n\n// main\n"])
def test_code_that_imports_the_answer_is_no_part_of_it(name, usage, between):
    case, answer = Case(name), f"{HELPER}\n{WITH_HELPER}"
    code = case.extract_code(f"```<tag>\n{answer}{between}{usage}\n```")
    assert code.replace("int func(vector<int> xs);", "").strip() == case.extract_code(answer)


@pytest.mark.parametrize(
    "statement",
    [
        "map<int, int> t = {{1, 2}, {3, 4}}; return t[1] + (p->*m) + (s.*m);",
        "return va_arg(all, long long) + va_arg(all, char *)[0];",
        "return xs.operator[](0) ? 1 : throw 2;",
        "typeof(xs) ys = xs; auto p = new const char *[2]; return 1;",
        'return [](vector<int> v = {-1}, string s = {"a"}, int* = nullptr) { return 1; }();',
        'return regex_match("a", regex("a.*")); /* a.*/',
    ],
)
def test_rare_cpp_is_no_syntax_error(statement):
    assert statement.partition(" /*")[0] in Case("cpp").extract_code(f"{HEADER}\n  {statement}\n}}")


@given(st.lists(st.sampled_from(RARE_CPP)).map("".join))
def test_a_stand_in_keeps_every_place(source):
    assert len(with_stand_ins(source)) == len(source)
