"""Builds the image with podman, and runs it confined. It takes root, debootstrap and runc.

The base is made here and nothing is pulled. DRIFTLOOP_BUILD_FLAGS goes to `podman build`, for a
network that needs its own certificates or package sources.
"""

import json
import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HOME

from driftloop import Client
from driftloop import messages as m

pytestmark = pytest.mark.timeout(3600)

PODMAN = ["podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
LIMITS = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096"]
CONFINED = ["--cap-drop=all", "--read-only", "--network=none", "--security-opt=no-new-privileges"]
BASE, IMAGE = "localhost/driftloop-base", "localhost/driftloop"
NAMESPACE_CALLS = ["unshare", "setns", "mount", "pivot_root"]


def podman(*arguments, **options):
    return subprocess.check_output([*PODMAN, *map(str, arguments)], text=True, **options).strip()


@pytest.fixture(scope="module")
def image():
    if subprocess.call([*PODMAN, "image", "exists", BASE]):
        with tempfile.TemporaryDirectory() as root:
            subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root], check=True)
            with subprocess.Popen(["tar", "-cC", root, "."], stdout=subprocess.PIPE) as tar:
                podman("import", "-", BASE, stdin=tar.stdout)
    flags = ["--pull=never", "--network=host", "--format=docker", f"--build-arg=BASE={BASE}"]
    flags += shlex.split(os.environ.get("DRIFTLOOP_BUILD_FLAGS", ""))
    command = [*PODMAN, "build", *flags, *LIMITS, "--tag", IMAGE, Path(__file__).parents[2]]
    subprocess.run(command, check=True)


@pytest.fixture(scope="module", params=["podman's profile", "no namespaces"])
def container(request, image, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("socket")).chmod(0o777)
    flags = [f"--volume={HF_HOME}:/models:ro", f"--volume={folder}:/socket", "--volume=/cache"]
    flags += ["--env=DRIFTLOOP_LISTEN=unix:/socket/grpc"]
    if request.param == "no namespaces":  # as under Docker's default
        profile = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
        for rule in profile["syscalls"]:
            rule["names"] = [name for name in rule["names"] if name not in NAMESPACE_CALLS]
        (folder / "seccomp.json").write_text(json.dumps(profile))
        flags.append(f"--security-opt=seccomp={folder}/seccomp.json")
    name = podman("run", "--detach", "--pull=never", *LIMITS, *CONFINED, *flags, IMAGE)
    try:
        deadline = time.monotonic() + 300
        while subprocess.call([*PODMAN, "healthcheck", "run", name]):
            assert time.monotonic() < deadline, podman("logs", name, stderr=subprocess.STDOUT)
            time.sleep(2)
        yield name, f"unix:{folder}/grpc"
    finally:
        podman("rm", "--force", "--volumes", name)


def test_a_study_completes_with_the_sandbox_fully_enforced(container):
    name, address = container
    status = podman("exec", name, "cat", "/proc/1/status")
    assert ("CapBnd:\t0000000000000000" in status, "Uid:\t10001" in status) == (True, True)
    with Client(address) as client:
        first, *_, last = client.run_study(m.RunStudyRequest(task_set={"limit": 4}))
    assert (first.started.sandbox.isolated, first.started.sandbox.missing) == (True, [])
    assert last.summary.metrics["pass_at_1"].value >= 0.5
    build = first.started.model.build
    assert ("AVX2 = 1" in build, "AVX512" in build, first.started.model.exact) == (
        True,
        False,
        True,
    )
    assert "nvidia" not in podman("exec", name, "pip", "list")
