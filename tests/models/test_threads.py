import subprocess
import sys

import pytest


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
