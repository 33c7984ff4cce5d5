"""Times HumanEval's 164 references, one at a time, through driftloop and its peers.

Each peer is compared with driftloop on the tests that the peer runs: human-eval on the `check`
scripts, and EvalPlus on its base inputs. Each side has a process of its own, so that nobody pays
to fork another's imports, and the sides take turns. The argument `wasm` times that sandbox.
"""

import asyncio
import json
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import sandbox_peers as peers

ROUNDS = 7
SCRIPTS, INPUTS = "HumanEval.jsonl.gz", "HumanEvalPlus-Mini-v0.1.10.jsonl.gz"


def problems(name):
    whole = peers.records(peers.reference_file(name))
    return [problem | {"plus_input": []} for problem in whole] if name == INPUTS else whole


def human_eval(name):
    return [
        lambda p=problem: peers.human_eval_passes(p, p["canonical_solution"])
        for problem in problems(name)
    ]


def evalplus(name):
    ready = [(p, peers.evalplus_answers(p, p["base_input"])) for p in problems(name)]
    return [lambda p=p, a=a: peers.evalplus_passes(p, p["canonical_solution"], a) for p, a in ready]


def driftloop(name):
    from driftloop_server.core.files import File
    from driftloop_server.core.language import Program
    from driftloop_server.core.settings import Settings
    from driftloop_server.execution.prepared_tests import Execution, prepare_tests
    from driftloop_server.execution.sandbox_pool import SandboxPool
    from driftloop_server.tasks.reader import read_tasks

    pool = SandboxPool(Settings(sandbox=os.environ["DRIFTLOOP_SANDBOX"]))
    run = pool.require().run

    def job(task):
        cases = asyncio.run(prepare_tests(task, Program(task.code, task.entry_point), pool)).cases
        return lambda: Execution(run(task.code, task.entry_point, cases)).passed

    return list(map(job, read_tasks(File(name, json.dumps(problems(name)).encode()))))


def prepare(side, name):
    global jobs
    multiprocessing.set_start_method("fork", force=True)  # the peers' default on Linux
    jobs = side(name)


def one_round():
    seconds, passes = [], 0
    for job in jobs:
        began = time.perf_counter()
        passes += job()
        seconds.append(time.perf_counter() - began)
    return sum(seconds), statistics.median(seconds), passes


def compare(peer, name):
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn, prepare, (peer, name)) as theirs,
        ProcessPoolExecutor(1, spawn, prepare, (driftloop, name)) as ours,
    ):
        rounds = [
            [side.submit(one_round).result() for side in (theirs, ours)] for _ in range(ROUNDS + 1)
        ][1:]
    for index, side in enumerate((peer, driftloop)):
        total, median, passes = map(
            statistics.median, zip(*(r[index] for r in rounds), strict=True)
        )
        print(f"  {side.__name__:11} {total:5.2f} s, median {median * 1e3:5.2f} ms, {passes} pass")
    for label, field in (("total time", 0), ("median program", 1)):
        ratios = sorted(slow[field] / fast[field] for slow, fast in rounds)
        spread = f"{ratios[0]:.1f} to {ratios[-1]:.1f}"
        print(f"  {statistics.median(ratios):.1f} times as fast by {label} ({spread})")


if __name__ == "__main__":
    os.environ["DRIFTLOOP_SANDBOX"] = "".join(sys.argv[1:]) or "kernel"
    # A second core lets driftloop fork ahead. On one, the ratio is that of a busy machine.
    every_core = os.sched_getaffinity(0)
    for cores in (every_core, {min(every_core)}):
        os.sched_setaffinity(0, cores)
        for peer, name in ((human_eval, SCRIPTS), (evalplus, INPUTS)):
            print(f"{name}, cores: {len(cores)}")
            compare(peer, name)
