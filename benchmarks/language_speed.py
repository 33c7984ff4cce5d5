"""Times HumanEvalPack's JavaScript and C++ references through driftloop and through the bare tools.

The peer starts `node`, or `g++` and then what it made, afresh for each program with its tests.
The two sides take turns, a program at a time, and their verdicts are compared. driftloop's first
run of a program is what counts. Its second is shown too, since C++ is then already compiled.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import sandbox_peers as peers

from driftloop_sandbox import Limits, Sandbox
from driftloop_server.core.files import File
from driftloop_server.execution.prepared_tests import Execution, unchecked_tests
from driftloop_server.tasks.reader import read_tasks

FILES = {"javascript": "humanevalpack_js.jsonl.gz", "cpp": "humanevalpack_cpp.jsonl.gz"}
PEER_SECONDS = 5


def bare_passes(language, source, folder):
    if language == "javascript":
        (path := Path(folder, "program.js")).write_text(source)
        commands = [["node", path]]
    else:
        (path := Path(folder, "program.cpp")).write_text(source)
        libraries = ["-lcrypto"] * ("openssl/" in source)
        made = path.with_suffix("")
        commands = [["g++", "-std=c++17", "-w", path, "-o", made, *libraries], [made]]
    for command in commands:
        try:
            seconds = None if command[0] == "g++" else PEER_SECONDS
            finished = subprocess.run(command, capture_output=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            return False
        if finished.returncode or b"Assertion failed" in finished.stderr:
            return False
    return True


def timed(job, *arguments):
    began = time.perf_counter()
    return job(*arguments), time.perf_counter() - began


def compare(language, every, solution):
    problems = peers.records(peers.reference_file(f"languages/{FILES[language]}"))[::every]
    tasks = read_tasks(File(FILES[language], json.dumps(problems).encode()))
    rows = []
    limits = Limits(timeouts=1)  # as the peer stops at its first
    with Sandbox(limits, workers=1) as sandbox, tempfile.TemporaryDirectory() as folder:

        def passes(code, task):
            cases = unchecked_tests(task).cases
            return Execution(sandbox.run(code, task.entry_point, cases, language=language)).passed

        print(f"{sandbox.toolchain(language).version}, {len(problems)} programs")
        passes("", tasks[0])  # starts the workers, and builds what is built once
        for problem, task in zip(problems, tasks, strict=True):
            code = problem["declaration"] + problem[solution]
            bare = timed(bare_passes, language, f"{code}\n{problem['test']}", folder)
            first, again = timed(passes, code, task), timed(passes, code, task)
            if first[0] != bare[0]:
                print(f"  {problem['task_id']} passes only {'bare' if bare[0] else 'in driftloop'}")
            rows.append((bare, first, again))

    sides = [list(zip(*side, strict=True)) for side in zip(*rows, strict=True)]
    _, peer_seconds = sides[0]
    for name, (passed, seconds) in zip(("bare", "driftloop", "run again"), sides, strict=True):
        median = statistics.median(seconds)
        ratios = sum(peer_seconds) / sum(seconds), statistics.median(peer_seconds) / median
        print(
            f"  {name:10} {sum(seconds):6.2f} s, median {median * 1e3:6.1f} ms, {sum(passed)} pass,"
            f" {ratios[0]:.1f} times as fast by total time and {ratios[1]:.1f} by median program"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--language", choices=FILES, help="only this one")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth task")
    parser.add_argument("--buggy", action="store_true", help="the buggy solutions, for verdicts")
    options = parser.parse_args()
    # On one core nothing can be hidden by preparing the next process on another.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for each in [options.language] if options.language else FILES:
        compare(each, options.every, "buggy_solution" if options.buggy else "canonical_solution")
