"""Implements the Language Protocol for C++."""

from driftloop_server.languages.cpp import writing
from driftloop_server.languages.cpp.grammar import CppGrammar
from driftloop_server.languages.trees.language import TreeLanguage


class Cpp(TreeLanguage):
    name, title, suffix, runtime = "cpp", "C++", ".cpp", "cpp"
    aliases = ("c++", "cc", "cxx", "hpp")
    related_tags = ("c", "h")
    answer_prefill = "assert($call =="
    writer = writing.Writer()
    grammar = CppGrammar()
