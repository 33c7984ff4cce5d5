"""Compares driftloop's verdicts on HumanEval-X and HumanEvalPack with plain node's and g++'s.

    python benchmarks/language_agreement.py humanevalpack_cpp.jsonl.gz [--keep FOLDER]

It judges each reference, each `buggy_solution` and each masked reference, and lists every
disagreement. The plain tools run the file's programs unconfined, so give it only files you trust.
"""

import argparse
import asyncio
import hashlib
import json
import resource
import subprocess
import tempfile
from pathlib import Path

from driftloop_sandbox import Limits, Sandbox
from driftloop_server.core.files import File
from driftloop_server.core.language import Masking, Program
from driftloop_server.execution.prepared_tests import unchecked_tests
from driftloop_server.languages import language_named
from driftloop_server.tasks.reader import read_tasks

SECONDS, MEMORY = 3, 1 << 30
# Like the official harnesses, this puts the usual headers before each program.
HEADERS = "stdlib.h algorithm math.h stdio.h vector string climits cstring iostream map list"
KINDS = "canonical_solution", "buggy_solution"


class Plain:
    """This runs a program with its tests as one file, and keeps each verdict in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def passes(self, source: str, language: str) -> bool:
        kept = self._folder / hashlib.sha256(source.encode()).hexdigest()
        if not kept.exists():
            kept.write_text(json.dumps((self._cpp if language == "cpp" else self._node)(source)))
        return bool(json.loads(kept.read_text()))

    def _node(self, source: str) -> bool:
        (path := self._folder / "program.js").write_text(source)
        ran = _run(["node", "--max-old-space-size=1024", str(path)], memory=None)
        return ran.returncode == 0 and b"Assertion failed" not in ran.stderr  # it only prints

    def _cpp(self, source: str) -> bool:
        header, binary = self._folder / "usual.h", self._folder / "program"
        if not header.with_suffix(".h.gch").exists():
            header.write_text("".join(f"#include <{name}>\n" for name in HEADERS.split()))
            subprocess.run(["g++", "-std=c++17", "-x", "c++-header", header], check=True)
        command = ["g++", "-std=c++17", "-w", "-include", header, "-x", "c++", "-", "-o", binary]
        command += ["-lcrypto"] * ("openssl" in source)
        compiled = subprocess.run(command, input=source.encode(), capture_output=True)
        return compiled.returncode == 0 and _run([str(binary)], MEMORY).returncode == 0


def _run(command: list[str], memory: int | None) -> subprocess.CompletedProcess[bytes]:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if memory:
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))

    return subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=limit
    )


class Confined:
    """This is the server's Sandbox Protocol, one program at a time."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    async def run(self, code, entry_point, tests, language="python"):
        return self._sandbox.run(code, entry_point, tests, language=language)


async def compare(path: Path, plain: Plain, sandbox: Confined, *, masked: bool) -> None:
    file = File(path.name, path)
    records, tasks = list(map(json.loads, file.text().splitlines())), read_tasks(file)
    calls = sum(not test.script for task in tasks for test in task.tests)
    print(f"{path.name}: {calls} of {sum(len(task.tests) for task in tasks)} tests are calls")
    for kind in (kind for kind in KINDS if kind in records[0]):
        ours = theirs = masked_alike = 0
        for record, task in zip(records, tasks, strict=True):
            code, tests = record["prompt"] + record[kind], unchecked_tests(task)
            there = plain.passes(f"{code}\n{record['test']}", task.language)
            here = await tests.run(Program(code, task.entry_point), sandbox)
            ours, theirs = ours + here.passed, theirs + there
            if here.passed != there or here.passed != (kind == KINDS[0]):
                verdict = "passes" if there else "fails"
                print(f"  {task.id}, {kind}: {verdict} there; {here.status} here. {here.detail}")
            if masked and kind == KINDS[0]:
                hidden = language_named(task.language).mask_task(task, Masking.ALL)
                result = await tests.run(hidden.program(hidden.code), sandbox)
                masked_alike += result.status is here.status
                if result.status is not here.status:
                    print(f"  {task.id}, masked: {result.status}. {result.detail}")
        print(f"{kind}: {ours} pass here and {theirs} there, of {len(tasks)}")
        if masked and kind == KINDS[0]:
            print(f"masked: {masked_alike} end as they do unmasked")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for the plain tools' verdicts")
    parser.add_argument("--no-masked", action="store_true", help="skip the masked references")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, Sandbox(Limits(timeouts=1)) as sandbox:
        (folder := options.keep or Path(temporary)).mkdir(parents=True, exist_ok=True)
        for path in options.files:
            asyncio.run(
                compare(path, Plain(folder), Confined(sandbox), masked=not options.no_masked)
            )


if __name__ == "__main__":
    main()
