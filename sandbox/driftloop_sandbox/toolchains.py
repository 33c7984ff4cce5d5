"""Finds and tests the tools of each language, when that language is first asked for."""

import threading
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from driftloop_sandbox.cases import Limits, Toolchain
from driftloop_sandbox.child import Parent
from driftloop_sandbox.errors import SandboxError, ToolchainError
from driftloop_sandbox.isolation import Isolation
from driftloop_sandbox.tester import Tester

# Each has a folder, whose module `toolchain` has a function `find` from a Host to a Found.
_TITLES = {"javascript": "JavaScript", "cpp": "C++"}


class Host(NamedTuple):
    """This is what a language needs to know of the sandbox that it joins."""

    limits: Limits
    isolation: Isolation
    cache: Path | None
    unsafe: bool


class Runner(NamedTuple):
    """A runner makes a language's parents, and the testers that use them."""

    new_parent: Callable[[], Parent]
    tester: Callable[..., Tester]
    """This takes a parent, the limits, the code and the entry point."""
    file_tester: Callable[..., Tester]
    """This takes a language standard for the entry point. Its one call runs the whole source."""


class Found(NamedTuple):
    """This is a language's tool, with the protections that its self-test got past."""

    version: str
    runner: Runner
    missing: tuple[str, ...]


class Toolchains:
    def __init__(self, host: Host, python: Runner) -> None:
        self._host = host
        self._locks = {language: threading.Lock() for language in _TITLES}
        self._known: dict[str, tuple[Toolchain, Runner | None]] = {
            "python": (Toolchain(f"Python {host.isolation.python_version}"), python)
        }

    def find(self, language: str) -> tuple[Toolchain, Runner | None]:
        """Returns the language's toolchain, and its runner unless it is refused."""
        if language not in self._known:
            if language not in _TITLES:
                names = ", ".join(["python", *_TITLES])
                raise ValueError(f"the sandbox runs {names}, and not {language!r}")
            with self._locks[language]:
                if language not in self._known:
                    self._known[language] = self._tested(language)
        return self._known[language]

    def _tested(self, language: str) -> tuple[Toolchain, Runner | None]:
        version = ""
        try:
            if self._host.isolation.kind != "kernel":
                raise ToolchainError(
                    "the WebAssembly sandbox runs only Python, so use the kernel's sandbox, "
                    "which needs Linux or a Linux container"
                )
            module = import_module(f"driftloop_sandbox.{language}.toolchain")
            version, runner, missing = module.find(self._host)
            if missing and not self._host.unsafe:
                raise ToolchainError(f"these are not contained: {', '.join(missing)}")
        except (SandboxError, OSError) as error:
            return Toolchain(version, f"{_TITLES[language]} cannot run here: {error}"), None
        return Toolchain(version), runner
