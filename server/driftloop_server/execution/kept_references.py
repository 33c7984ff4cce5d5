"""Keeps what a task's reference gave between runs, under a key of all that it depends on."""

import asyncio
import hashlib
import json
import marshal
import mmap
import platform
import re
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import driftloop_sandbox
from driftloop_sandbox import Call, Result, Sandbox, Script, Status, pack_results, unpack_results
from driftloop_server import execution, languages
from driftloop_server.core.disk_cache import DiskCache
from driftloop_server.core.language import Program
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task

_LIBRARIES = "driftloop", "numpy", "wasmtime", "componentize-py", "tree-sitter-typescript"
_PROCESSOR = re.compile(r"(?m)^(?:model name|flags|Features|CPU part)\s*:.*")
# In any of our languages, source that reads the clock, chance or the machine has one of these.
_OUTSIDE_WORLD = re.compile(
    r"(?i)(?<![a-z])(c?time|timeit|timespec|date|datetime|gettimeofday|clock|chrono|hrtime|uptime"
    r"|performance|intl|temporal|calendar|zoneinfo|logging|email|rand|u?random|secrets|uuid|crypto"
    r"|tempfile|os|posix|pathlib|glob|platform|resource|importlib|__import__)(?![a-z])"
)
_PLAIN_STRING = re.compile(r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")""")


class ReferenceRun(NamedTuple):
    """This has the results of a reference that passed twice, or else the limit that it met."""

    results: Sequence[Result]
    flaw: Status | None = None
    detail: str = ""


class KeptReferences:
    def __init__(self, store: DiskCache, sandbox: Sandbox) -> None:
        self._store = store
        self._sandbox = sandbox
        _describe_installation()  # now, since the files may be upgraded while this code runs

    async def find(
        self, task: Task, reference: Program, cases: Sequence[Call | Script]
    ) -> ReferenceRun | None:
        stored = await self._store.get(await asyncio.to_thread(self._key, task, reference))
        return await asyncio.to_thread(_unpack, stored, cases) if stored else None

    async def keep(self, task: Task, reference: Program, run: ReferenceRun | None) -> None:
        """Replaces what was kept. Without a run that will hold next time, it only removes that."""
        stored = await asyncio.to_thread(self._pack, task, reference, run) if run else b""
        await self._store.put(await asyncio.to_thread(self._key, task, reference), stored)
        if run:
            seconds = sum(result.cpu_seconds for result in run.results)
            await self._store.put(_timing_key(task), str(seconds).encode())

    async def usual_seconds(self, task: Task) -> float:
        """Returns the CPU time that its reference last took, or 0. It is only fit to order work."""
        return float(await self._store.get(_timing_key(task)) or 0)

    def _key(self, task: Task, reference: Program) -> bytes:
        sandbox = self._sandbox
        toolchain = sandbox.toolchain(languages.language_named(task.language).runtime)
        return _digest(
            _describe_installation(),
            repr((sandbox.isolation, sandbox.limits, toolchain)),
            [reference.code, reference.entry_point, task.scaffold, task.context],
            [task.language, task.entry_point, task.tolerance, task.script_setup, task.input_setup],
            [(t.input, t.output, t.exact, t.script, t.expression) for t in task.tests],
        )

    def _pack(self, task: Task, reference: Program, run: ReferenceRun) -> bytes:
        if _may_read_the_outside_world(task, reference):
            return b""
        if run.flaw and not self._will_recur(run.flaw, task):
            return b""
        results = pack_results(run.results)
        if results is None:
            return b""
        return zlib.compress(marshal.dumps((results, run.flaw and run.flaw.value, run.detail)), 1)

    def _will_recur(self, flaw: Status, task: Task) -> bool:
        """Says whether the reference met a limit of ours, which no load on the machine moves."""
        if flaw is Status.OUT_OF_MEMORY and task.language == DEFAULT_LANGUAGE:
            # It was our limit, and not the machine's, if that much memory is there to be had.
            with suppress(OSError), mmap.mmap(-1, self._sandbox.limits.memory_bytes):
                return True
        return flaw is Status.OUTPUT_LIMIT


@runtime_checkable
class KeepsReferences(Protocol):
    """A sandbox with this member spares the references that it has run before."""

    references: KeptReferences


def _unpack(stored: bytes, cases: Sequence[Call | Script]) -> ReferenceRun:
    results, flaw, detail = marshal.loads(zlib.decompress(stored))
    if flaw:
        return ReferenceRun([], Status(flaw), detail)
    return ReferenceRun(unpack_results(results, cases))


def _may_read_the_outside_world(task: Task, reference: Program) -> bool:
    """Two runs in a row cannot show that a value will be the same tomorrow."""
    sources = [reference.code, task.scaffold, task.script_setup, task.input_setup]
    for test in task.tests:
        for source in (test.input, test.output or "", test.script, test.expression):
            if _OUTSIDE_WORLD.search(source):
                sources.append(_PLAIN_STRING.sub("''", source))
    return any(map(_OUTSIDE_WORLD.search, sources))


def _timing_key(task: Task) -> bytes:
    return _digest(task.id, task.code)


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(json.dumps(parts).encode()).digest()


@cache
def _describe_installation() -> list[object]:
    """Names the interpreter, the libraries, the processor and our own code."""
    found: list[object] = [sys.version, sys.platform, platform.machine(), platform.libc_ver()]
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found.append([name, version(name)])
    try:  # it sets a reference's speed, and the last digit of some functions
        found.append(sorted(set(_PROCESSOR.findall(Path("/proc/cpuinfo").read_text()))))
    except OSError:
        found.append(platform.processor())
    code = hashlib.sha256()  # a checkout changes without a new version
    for package in (driftloop_sandbox, execution, languages):
        for path in sorted(Path(package.__path__[0]).rglob("*.*")):
            if "__pycache__" not in path.parts and path.is_file():
                code.update(path.read_bytes())
    return [*found, code.hexdigest()]
