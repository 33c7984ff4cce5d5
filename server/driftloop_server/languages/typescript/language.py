"""Implements the Language Protocol for TypeScript."""

from contextlib import suppress

from driftloop_server.languages.javascript.grammar import JavaScriptGrammar
from driftloop_server.languages.javascript.language import JavaScript
from driftloop_server.languages.trees.syntax import edited
from driftloop_server.languages.typescript import writing
from driftloop_server.languages.typescript.erasure import erasures


class TypeScriptGrammar(JavaScriptGrammar):
    @staticmethod
    def load() -> object:
        import tree_sitter_typescript

        return tree_sitter_typescript.language_typescript()

    def any_header(self, name: str) -> str:
        return f"function {name}(...args: any[]) {{"


class TypeScript(JavaScript):
    name, title, suffix = "typescript", "TypeScript", ".ts"
    aliases = ("ts", "mts", "cts")
    related_tags = ("tsx", "javascript", "js")
    writer = writing.Writer()
    grammar = TypeScriptGrammar()

    def runnable(self, source: str) -> str:
        with suppress(SyntaxError):  # the sandbox reports it
            script = self.grammar.as_script(source)
            return edited(script, erasures(self.grammar.parse(script)))
        return source

    def runnable_values(self, source: str) -> str:
        call = self.runnable(f"_({super().runnable_values(source)}\n)")
        return call.removeprefix("_(").removesuffix("\n)")
