"""Runs a task's tests as the server does, in any language."""

import asyncio

import pytest

from driftloop_server.execution.prepared_tests import unchecked_tests
from driftloop_server.languages import language_named


class Awaited:
    """This is the server's Sandbox Protocol, on a sandbox of the tests."""

    cpu_seconds = 3.0

    def __init__(self, sandbox):
        self._sandbox = sandbox

    async def run(self, code, entry_point, tests, language="python"):
        return self._sandbox.run(code, entry_point, tests, language=language)

    async def run_file(self, source, language, standard, cpu_seconds):
        return self._sandbox.run_file(
            source, language=language, standard=standard, cpu_seconds=cpu_seconds
        )


def require_toolchain(sandbox, language):
    if language != "python" and (
        refusal := sandbox.toolchain(language_named(language).runtime).refusal
    ):
        pytest.skip(refusal)


def execution_of(program, task, sandbox):
    require_toolchain(sandbox, task.language)
    return asyncio.run(unchecked_tests(task).run(program, Awaited(sandbox)))
