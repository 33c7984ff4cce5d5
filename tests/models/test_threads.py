import subprocess
import sys
from pathlib import Path

import pytest

from driftloop_server.models.llama.threads import Usage, choose_threads


def test_threads_follow_a_containers_quota(make):
    quota = (
        'mount -t tmpfs none /sys/fs/cgroup && echo 100000 100000 >/sys/fs/cgroup/cpu.max && "$@"'
    )
    contained = ["unshare", "--map-root-user", "--mount", "sh", "-c", quota, "sh"]
    if subprocess.run([*contained, "true"]).returncode:
        pytest.skip("this machine allows no mount namespace")
    script = """
import sys, pathlib
from driftloop_server.models.llama.model import LlamaModel, Settings
print(LlamaModel(pathlib.Path(sys.argv[1]), Settings(context=64)).provenance.threads)
"""
    model = make(layers=1)
    assert subprocess.check_output([*contained, sys.executable, "-c", script, model]) == b"1\n"


@pytest.mark.parametrize(
    ("threads", "usage", "chosen"),
    [
        (2, Usage(ran=1.9, waited=0.05, idle=0.05), 2),
        (2, Usage(ran=1.6, waited=0.2, idle=0.1), 2),
        (2, Usage(ran=1.0, waited=0.6, idle=0.0), 1),
        (1, Usage(ran=0.3, waited=0.7, idle=0.0), 1),
        (1, Usage(ran=1.0, waited=0.0, idle=0.1), 1),
        (1, Usage(ran=1.0, waited=0.0, idle=0.9), 2),
        (16, Usage(ran=11, waited=4, idle=0), 12),
        (12, Usage(ran=12, waited=0, idle=4), 16),
        (2, Usage(ran=0, waited=0, idle=0), 2),
    ],
    ids=[
        "an idle machine",
        "a light neighbour",
        "a busy neighbour",
        "never none",
        "the neighbour stays",
        "the neighbour has gone",
        "four neighbours",
        "all four have gone",
        "a kernel that counts nothing",
    ],
)
def test_a_pass_gets_the_cores_that_others_leave(threads, usage, chosen):
    assert choose_threads(threads, usage) == chosen


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="only Linux counts waiting")
def test_threads_that_must_share_one_core_become_one(make):
    script = """
import os, sys, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from pathlib import Path
from driftloop_server.models.llama import native, threads
from driftloop_server.models.llama.context import Context, ContextSetup, Span, llama
decode, used = llama.llama_decode, []
llama.llama_decode = lambda c, batch: used.append(llama.llama_n_threads(c)) or decode(c, batch)
setup = ContextSetup(native.load_weights(Path(sys.argv[1])), threads=3)
context = Context(setup, slots=1, most_cells=64)
deadline = time.monotonic() + 60
while 1 not in used and time.monotonic() < deadline:
    context.decode([Span(context.kv_cache.open(), [5] * 40)])
    context.kv_cache.clear()
print(used[-1], llama.llama_n_threads(context._context))
"""
    printed = subprocess.check_output([sys.executable, "-c", script, make(layers=2)], text=True)
    assert printed.split() == ["1", "3"]
