"""Builds the image with podman, and runs it confined. It takes root, debootstrap and runc.

The base is made here and nothing is pulled. DRIFTLOOP_BUILD_FLAGS goes to `podman build`, for a
network that needs its own certificates or package sources.
"""

import hashlib
import json
import os
import shlex
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HOME

from driftloop import Client, DriftloopError
from driftloop import messages as m
from folders import ROOT

pytestmark = pytest.mark.timeout(3600)

PODMAN = ["podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
LIMITS = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096"]
CONFINED = ["--cap-drop=all", "--read-only", "--network=none", "--security-opt=no-new-privileges"]
BASE = "localhost/driftloop-base"
NAMESPACE_CALLS = ["unshare", "setns", "mount", "pivot_root"]  # which Docker denies by default
LANDLOCK_CALLS = ["landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"]


def podman(*arguments, **options):
    return subprocess.check_output([*PODMAN, *map(str, arguments)], text=True, **options).strip()


def built(image, *arguments):
    if subprocess.call([*PODMAN, "image", "exists", BASE]):
        with tempfile.TemporaryDirectory() as root:
            subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root], check=True)
            with subprocess.Popen(["tar", "-cC", root, "."], stdout=subprocess.PIPE) as tar:
                podman("import", "-", BASE, stdin=tar.stdout)
    flags = ["--pull=never", "--network=host", "--format=docker", f"--build-arg=BASE={BASE}"]
    flags += [*arguments, *shlex.split(os.environ.get("DRIFTLOOP_BUILD_FLAGS", ""))]
    command = [*PODMAN, "build", *flags, *LIMITS, "--tag", image, ROOT]
    subprocess.run(command, check=True)
    return image


@contextmanager
def serving(image, denied_calls=()):
    """Gives the name of a healthy container, and a client of its server."""
    with tempfile.TemporaryDirectory() as made:
        (folder := Path(made)).chmod(0o777)
        profile = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
        for rule in profile["syscalls"]:
            rule["names"] = [name for name in rule["names"] if name not in denied_calls]
        (folder / "seccomp.json").write_text(json.dumps(profile))
        flags = [f"--volume={HF_HOME}:/models:ro", f"--volume={folder}:/socket", "--volume=/cache"]
        flags += ["--env=DRIFTLOOP_LISTEN=unix:/socket/grpc"]
        flags += [f"--security-opt=seccomp={folder}/seccomp.json"]
        name = podman("run", "--detach", "--pull=never", *LIMITS, *CONFINED, *flags, image)
        try:
            deadline = time.monotonic() + 300
            while subprocess.call([*PODMAN, "healthcheck", "run", name]):
                assert time.monotonic() < deadline, podman("logs", name, stderr=subprocess.STDOUT)
                time.sleep(2)
            with Client(f"unix:{folder}/grpc") as client:
                yield name, client
        finally:
            podman("rm", "--force", "--volumes", name)


@pytest.fixture(scope="module")
def image():
    return built("localhost/driftloop")


@pytest.fixture(scope="module")
def client_with_languages():
    image = built("localhost/driftloop-languages", "--build-arg=LANGUAGES=all")
    with serving(image, NAMESPACE_CALLS) as (_, client):
        yield client


def tasks_in(language, count):
    return m.TaskSet(generate=m.Generate(count=count, difficulty=1), language=language)


@pytest.mark.parametrize(
    ("denied_calls", "kind"),
    [
        pytest.param([], "kernel", id="podman's profile"),
        pytest.param(NAMESPACE_CALLS, "kernel", id="no namespaces"),
        pytest.param(NAMESPACE_CALLS + LANDLOCK_CALLS, "wasm", id="no Landlock"),
    ],
)
def test_a_study_completes_with_the_sandbox_fully_enforced(image, denied_calls, kind):
    with serving(image, denied_calls) as (name, client):
        status = podman("exec", name, "cat", "/proc/1/status")
        packages = podman("exec", name, "pip", "list")
        first, *_, last = client.run_study(m.RunStudyRequest(task_set={"limit": 4}))
    assert ("CapBnd:\t0000000000000000" in status, "Uid:\t10001" in status) == (True, True)
    sandbox, model = first.started.sandbox, first.started.model
    assert (sandbox.kind, sandbox.isolated, sandbox.missing) == (kind, True, [])
    assert last.summary.metrics["pass_at_1"].value >= 0.5
    assert ("AVX2 = 1" in model.build, "AVX512" in model.build, model.exact) == (True, False, True)
    assert "nvidia" not in packages


def test_the_plain_image_says_how_to_get_a_toolchain(image):
    with serving(image) as (_, client):
        for language, package in [("javascript", "nodejs"), ("cpp", r"g\+\+")]:
            with pytest.raises(DriftloopError, match=f"apt install {package}"):
                list(client.run_study(m.RunStudyRequest(task_set=tasks_in(language, 1))))


@pytest.mark.parametrize("language", ["javascript", "typescript", "cpp"])
def test_the_variant_runs_each_language(client_with_languages, language):
    *_, checked = client_with_languages.check(m.CheckRequest(task_set=tasks_in(language, 20)))
    assert (checked.summary.passed_count, checked.summary.count) == (20, 20)

    options = m.Options(cycles=1, sampling=m.Sampling(max_tokens=96))
    asked = m.RunStudyRequest(task_set=tasks_in(language, 4), options=options)
    *events, last = client_with_languages.run_study(asked)
    assert (last.summary.task_count, last.summary.error_total) == (4, 0)
    written = {event.step.status for event in events if event.step.index}
    assert written & {m.STATUS_PASSED, m.STATUS_WRONG_VALUE}


def test_the_variant_has_the_libraries_that_benchmarks_use(client_with_languages):
    code = """
        #include <boost/any.hpp>
        #include <openssl/md5.h>
        int first_byte(std::string text) {
            unsigned char digest[16];
            MD5((const unsigned char *) text.data(), text.size(), digest);
            return boost::any_cast<int>(boost::any(int(digest[0])));
        }
    """
    tests = [m.Test(input='"a"', output=str(hashlib.md5(b"a").digest()[0]))]
    asked = m.ExecuteRequest(code=code, entry_point="first_byte", tests=tests, language="cpp")
    [result] = client_with_languages.execute(asked).execution.tests
    assert result.status == m.STATUS_PASSED, result.detail
