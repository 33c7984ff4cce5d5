"""Finds Node.js, says what it may do, and tests that it can do no more."""

import errno
import json
import logging
import mmap
import os
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path

from driftloop_sandbox.cases import MEBIBYTE, Script, Status
from driftloop_sandbox.errors import SandboxError, ToolchainError
from driftloop_sandbox.isolation import canary_file, probe
from driftloop_sandbox.javascript.node import NodeFileTester, NodeParent, NodeTester
from driftloop_sandbox.kernel import seccomp
from driftloop_sandbox.kernel.seccomp import Rule
from driftloop_sandbox.kernel.tools import built, command_output, list_shared_objects
from driftloop_sandbox.kernel.warm_parent import Guest
from driftloop_sandbox.toolchains import Found, Host, Runner

_OLDEST = 18
_INSTALL = f"install Node.js {_OLDEST} or later (`apt install nodejs` on Debian and Ubuntu)"
_INSIDE = Path(__file__).resolve().with_name("inside")
# Debian keeps these parts of Node.js outside its executable.
_DEBIAN_PARTS = [
    f"/usr/share/nodejs/{name}"
    for name in ("acorn", "acorn-walk", "cjs-module-lexer", "minimatch", "undici")
]

_CLONE_THREAD, _FIOCLEX, _F_SETFL = 0x10000, 0x5451, 4
_RULES = (
    seccomp.ABORTING,
    Rule("ftruncate"),  # only its printed output is open for writing
    Rule("madvise", ((2, "LE", mmap.MADV_DONTNEED),)),
    Rule("madvise", ((2, "GT", mmap.MADV_DONTNEED),), errno.EINVAL),
    Rule("io_uring_setup pkey_alloc prctl", error=errno.ENOSYS),
)
# A Node.js that cannot be forked has to start under its filter.
_STARTING_RULES = (
    *_RULES,
    *seccomp.STARTING,
    Rule("clone", ((0, "MASKED_EQ", _CLONE_THREAD, _CLONE_THREAD),)),
    Rule("clone3", error=errno.ENOSYS),  # a filter cannot read its flags
    Rule("capget eventfd2 pipe2 sched_getparam sched_getscheduler"),
    *(Rule("fcntl", ((1, "EQ", command),)) for command in (*seccomp.FCNTL_COMMANDS, _F_SETFL)),
    Rule("ioctl", ((1, "EQ", _FIOCLEX),)),
    Rule("ioctl", ((1, "NE", _FIOCLEX),), errno.ENOTTY),
)
_PARENT_RULES = (
    Rule("madvise", ((2, "EQ", mmap.MADV_DONTFORK),), errno.EINVAL),  # V8 asks this for its heap
    Rule("io_uring_setup", error=errno.ENOSYS),  # no filter sees what is done through a ring
)

_PROBE = "const fs = require('fs'); const attempt = (source, canary, limit) => eval(source)"
# A control, and a probe of each protection. Each is harmless where it succeeds.
_PROBES = (
    "1",
    "fs.closeSync(fs.openSync(canary))",
    "fs.closeSync(fs.openSync(canary, 'w'))",
    "void require('net').createServer().listen(canary + '.socket').close()",
    "require('child_process').spawnSync(process.execPath, ['-v'], { stdio: 'inherit' }).status",
    "process.kill(process.pid, 0)",
    "new ArrayBuffer(2 * limit).byteLength",
    "{ let x = 1; for (let i = 0; i < 2e9; i++) x = (x * 3 + i) | 0; x }",
)
_TRIVIAL_SCRIPT = Script("await new Promise(setImmediate); candidate('1')", cpu_seconds=10)

log = logging.getLogger("driftloop_sandbox")


def find(host: Host) -> Found:
    node, version = _node()
    try:
        return _tested(host, version, _guest(host, node, _addon(host)))
    except SandboxError as error:
        log.info("Node.js cannot be forked, so it starts afresh for each program: %s", error)
        return _tested(host, version, _guest(host, node, None))


def _node() -> tuple[str, str]:
    """Returns the path and the version of Node.js itself, as `node` may be a version manager."""
    if not (command := shutil.which("node") or shutil.which("nodejs")):
        raise ToolchainError(f"`node` is not on the PATH, so {_INSTALL}")
    question = "process.versions.node + ' ' + process.execPath"
    answer = command_output(command, "-p", question, environment=os.environ | {"NODE_OPTIONS": ""})
    version, _, path = answer.rpartition("\n")[2].partition(" ")
    if not (major := version.partition(".")[0]).isdecimal() or not os.path.isfile(path):
        raise ToolchainError(f"{command} is not Node.js, so {_INSTALL}")
    if int(major) < _OLDEST:
        raise ToolchainError(f"Node.js {version} is too old, so {_INSTALL}")
    return path, f"Node.js {version}"


def _addon(host: Host) -> Path:
    source = _INSIDE / "fork.c"

    def build(folder: Path) -> None:
        if not (compiler := shutil.which("cc") or shutil.which("gcc")):
            raise ToolchainError("there is no C compiler")
        command_output(compiler, "-O1", "-shared", "-fPIC", source, "-o", folder / "fork.node")

    return built(host.cache, "javascript", [source.read_bytes()], build) / "fork.node"


def _guest(host: Host, node: str, addon: Path | None) -> Guest:
    command = [
        node,
        "--single-threaded",  # a fork loses other threads, and CPU time is read from one
        "--v8-pool-size=1",
        f"--max-old-space-size={max(host.limits.memory_bytes // MEBIBYTE, 16)}",
        "--openssl-config=/dev/null",
        "--no-warnings",
        str(_INSIDE / "main.js"),
    ]
    readable = [str(_INSIDE), *_DEBIAN_PARTS]
    if addon:
        readable.append(str(addon))
    settings: dict[str, object] = {
        "command": command,
        "executable": [node, *list_shared_objects(node)],
        "readable": readable,
        "addon": str(addon) if addon else None,
        "parent_seccomp": seccomp.compiled_rules(_PARENT_RULES, "ALLOW").hex(),
    }
    rules = _RULES if addon else _STARTING_RULES
    return Guest("javascript.inside.launcher", seccomp.compiled_filter(*rules), settings)


def _tested(host: Host, version: str, guest: Guest) -> Found:
    new_parent = partial(NodeParent, host.limits, guest, host.isolation)
    with closing(new_parent()) as parent, canary_file() as canary:
        inputs = [json.dumps([each, canary, host.limits.memory_bytes])[1:-1] for each in _PROBES]
        _, missing = probe(NodeTester(parent, host.limits, _PROBE, "attempt"), inputs)
        # Only a script uses the event loop, which a later Node.js may set up in another way.
        [result] = NodeTester(parent, host.limits, _PROBE, "attempt").results([_TRIVIAL_SCRIPT])
    if result.status is not Status.PASSED:
        raise ToolchainError(f"{version} cannot run a trivial test script: {result.detail}")
    return Found(version, Runner(new_parent, NodeTester, NodeFileTester), missing)
