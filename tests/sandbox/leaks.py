"""Runs many programs, and prints what is held before and after.

It is a script, so that nothing else in its process can add to the counts or hide a leak.
"""

import gc
import json
import sys

import psutil

from driftloop_sandbox import Call, Sandbox, Script

PROGRAM = "import os\ndef f(source): return eval(source)"
MIX = [
    *[[Call("'[1] * 100'", "[1] * 100")]] * 2,
    *[[Call("'1'", "1")]] * 14,
    [Script("assert candidate('1') == 1")],
    [Call("'1 / 0'")],
    [Call("'os._exit(0)'")],
    [Call("'os.fork()'")],
]


def held():
    gc.collect()
    host = psutil.Process()
    return {
        "processes": len(host.children(recursive=True)),
        "descriptors": host.num_fds(),
        "bytes": sum(process.memory_info().rss for process in (host, *host.children())),
    }


if __name__ == "__main__":
    counts = [held()]
    with Sandbox(workers=1, kind=sys.argv[2]) as sandbox:
        for executions in (500, int(sys.argv[1])):
            for number in range(executions):
                sandbox.run(PROGRAM, "f", MIX[number % len(MIX)])
            counts.append(held())
    print(json.dumps([*counts, held()]))
