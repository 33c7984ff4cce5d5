"""Reads HumanEval-X, HumanEvalPack and MBXP in the languages with braces.

A prompt there ends inside the function, and has the task's text in a comment.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.task import OfficialTest, Task
from driftloop_server.languages.trees.assertions import tests_from_program
from driftloop_server.languages.trees.documented import comment_text
from driftloop_server.languages.trees.language import TreeLanguage
from driftloop_server.languages.trees.statements import read_statements, write_statements
from driftloop_server.languages.trees.syntax import COMMENT, Edit, edited
from driftloop_server.tasks.formats.humaneval import HumanEvalTask

# MBXP's JavaScript tests need lodash for one function, and the sandbox has no packages. Node's own
# comparison cannot stand in, since it tells 0 from -0, and a match from an array.
_LODASH = re.compile(r"""\brequire\(["']lodash["']\)""")
_IS_EQUAL = """{
  isEqual: function same(a, b) {
    const kindOf = (value) => Object.prototype.toString.call(value);
    if (kindOf(a) !== kindOf(b)) return false;
    if (a === null || typeof a !== "object") return a === b || Object.is(a, b);
    if (Array.isArray(a)) return a.length === b.length && [...a].every((x, at) => same(x, b[at]));
    const isIterable = Symbol.iterator in a;
    const [ours, left] = [a, b].map((each) => (isIterable ? [...each] : Object.entries(each)));
    const takeTwin = (x) => {
      const at = left.findIndex((y) => same(x, y));
      return at >= 0 && left.splice(at, 1);
    };
    return ours.length === left.length && ours.every(takeTwin);
  },
}"""


def task_from(fields: HumanEvalTask, language: TreeLanguage) -> Task:
    """Takes the function from the prompt, since HumanEvalPack misspells some `entry_point`s."""
    grammar = language.grammar
    with _parsing(f"`prompt` is not {language.title} that ends inside a function"):
        *before, last = read_statements(grammar, fields.prompt + "\n}")
    if not (function := last.function):
        raise BadTaskError("`prompt` does not end inside a function")
    comments = [node for node in function.body.children if node.type == COMMENT]
    if not comments:
        # In C++ the comment stands above the includes, unless there is a helper between.
        since = max((statement.node.end for statement in before if statement.function), default=0)
        above = (node for node in last.node.parent.children if node.start >= since)
        comments = [node for node in above if node.type == COMMENT]
    if not (text := comment_text(comments)):
        raise BadTaskError(f"{function.name} has no comment in the prompt, so the task has no text")
    cuts = [Edit(node.start, node.end) for node in (*comments, last.node)]
    context = write_statements(read_statements(grammar, edited(last.node.source, cuts)))
    test = _LODASH.sub(_IS_EQUAL, fields.test)
    with _parsing(f"`test` is not {language.title}"):
        tests, setup, tolerance = tests_from_program(grammar, test, function.name, function.header)
    return Task(
        id=fields.task_id,
        text=text,
        code=fields.reference,
        entry_point=function.name,
        official_prompt=fields.prompt,
        official_test=OfficialTest(fields.benchmark, test),
        tests=tuple(tests),
        context=context,
        tolerance=tolerance,
        script_setup=f"{context}\n{setup}".strip() if any(test.script for test in tests) else "",
    )


@contextmanager
def _parsing(problem: str) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        raise BadTaskError(f"{problem}: {error.msg}") from None
