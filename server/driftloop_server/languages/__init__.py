"""Lists the programming languages that a task may be in. Each has a folder of its own."""

from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.language import Language
from driftloop_server.languages.cpp.language import Cpp
from driftloop_server.languages.javascript.language import JavaScript
from driftloop_server.languages.python.language import Python
from driftloop_server.languages.typescript.language import TypeScript

LANGUAGES: tuple[Language, ...] = (Python(), JavaScript(), TypeScript(), Cpp())


def language_named(name: str) -> Language:
    """Returns the language, or raises a BadTaskError that lists those there are."""
    for language in LANGUAGES:
        if language.name == name:
            return language
    known = ", ".join(language.name for language in LANGUAGES)
    raise BadTaskError(f"its language is {name[:80]!r}, and this driftloop runs only {known}")
