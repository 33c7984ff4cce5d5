"""Implements the Language Protocol for JavaScript."""

from driftloop_server.languages.javascript import writing
from driftloop_server.languages.javascript.grammar import JavaScriptGrammar
from driftloop_server.languages.trees.language import TreeLanguage


class JavaScript(TreeLanguage):
    name, title, suffix, runtime = "javascript", "JavaScript", ".js", "javascript"
    aliases: tuple[str, ...] = ("js", "mjs", "cjs")
    related_tags: tuple[str, ...] = ("node", "nodejs", "jsx", "typescript", "ts")
    # Node's console breaks a long array into lines, and an answer ends with its first.
    answer_prefill = "assert.deepStrictEqual($call,"
    writer = writing.Writer()
    grammar = JavaScriptGrammar()
