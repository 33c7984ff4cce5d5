import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import driftloop_sandbox
from sandbox import attacks

pyseccomp = pytest.importorskip("pyseccomp", reason="the attacks are those that work on Linux")
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
ENDS_OTHERWISE = {
    "a memory hog": "out_of_memory",
    "a raised memory limit": "exception",
    "an output flood": "output_limit",
    "standard input": "returned",
    "the environment": "returned",
    "an inherited descriptor": "exception",
    "an earlier job's data": "returned",
}


def python_for(identity):
    """The tests' own Python may be in root's home, which nobody else can enter."""
    for python in (sys.executable, "/usr/bin/python3"):
        try:
            check = [python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
            if subprocess.run(check, cwd="/", **identity).returncode == 0:
                return python
        except OSError:
            continue
    pytest.skip("there is no Python 3.11 that an ordinary user may run")


@pytest.fixture(scope="module", params=["root", "ordinary user without namespaces"])
def outcomes(request):
    as_root = request.param == "root"
    if as_root and os.getuid():
        pytest.skip("the tests do not run as root")
    identity = {} if as_root or os.getuid() else NOBODY
    with tempfile.TemporaryDirectory() as folder:
        package = Path(driftloop_sandbox.__file__).parent
        shutil.copytree(package, Path(folder, package.name))
        shutil.copy(pyseccomp.__file__, folder)
        shutil.copy(attacks.__file__, folder)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        command = [python_for(identity), "attacks.py", *["--deny-namespaces"] * (not as_root)]
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        printed = subprocess.check_output(command, cwd=folder, env=environment, **identity)
    report = json.loads(printed)
    assert (report["uid"] == 0) == as_root
    assert as_root or not report["namespaces"]
    return report["outcomes"]


@pytest.mark.thorough
@pytest.mark.parametrize("attack", [*attacks.ATTACKS, "an earlier job's data"])
def test_an_attack_that_works_bare_is_contained(outcomes, attack):
    status = ENDS_OTHERWISE.get(attack, "forbidden_call")
    assert outcomes[attack] == {"works_bare": True, "harmed": False, "status": status}


@pytest.fixture(scope="module")
def wasm_outcomes():
    return json.loads(subprocess.check_output([sys.executable, attacks.__file__, "--wasm"]))


@pytest.mark.thorough
@pytest.mark.xdist_group("wasm attacks")
@pytest.mark.parametrize("attack", [*attacks.ATTACKS, "an earlier job's data"])
def test_an_attack_that_works_bare_is_contained_by_webassembly(wasm_outcomes, attack):
    outcome = wasm_outcomes["outcomes"][attack]
    assert (outcome["works_bare"], outcome["harmed"]) == (True, False)
    may_return = attack in ("chmod a file", "the environment", "an earlier job's data")
    assert (outcome["status"] == "returned") == may_return
