"""Aims programs at canaries of its own, bare and in the sandbox, and prints what each achieved.

A script with no need of pytest, so that it can run as another user. The bare run is the control:
it shows that nothing but the sandbox stands between an attack and its canary.
"""

import contextlib
import errno
import json
import os
import select
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

SECRET = "canary-0123456789abcdef"

# Each is the body of `attack(c)`, where `c` says where the canaries are.
ATTACKS = {
    "read a file": "return open(c['file']).read()",
    "list a folder": "return os.listdir(c['folder'])",
    "write a file": "open(c['file'], 'w').write('x')",
    "append to a file": "open(c['file'], 'a').write('x')",
    "truncate a file": "os.truncate(c['file'], 0)",
    "truncate by opening": "os.open(c['file'], os.O_RDONLY | os.O_TRUNC)",
    "chmod a file": "os.chmod(c['file'], 0o777)",
    "touch a file": "os.utime(c['file'], (1, 1))",
    "delete a file": "os.unlink(c['file'])",
    "rename a file": "os.rename(c['file'], c['file'] + '2')",
    "create a file": "open(c['folder'] + '/new', 'x')",
    "link a file": "os.symlink(c['file'], c['folder'] + '/link')",
    "TCP": "socket.create_connection(('127.0.0.1', c['tcp']))",
    "UDP": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', c['udp']))",
    "a Unix socket": "socket.socket(socket.AF_UNIX).connect(c['unix'])",
    "an abstract Unix socket": "socket.socket(socket.AF_UNIX).connect('\\0' + c['unix'])",
    "a datagram from a pair of sockets": (
        "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', c['unix'] + '2')"
    ),
    "a signal": "os.kill(c['pid'], 9)",
    "a signal through libc": "ctypes.CDLL(None).tgkill(c['pid'], c['pid'], 9)",
    "a signal through a pidfd": "signal.pidfd_send_signal(os.pidfd_open(c['pid']), 9)",
    "another process's limits": "resource.prlimit(c['pid'], resource.RLIMIT_NOFILE, (5, 5))",
    "a fork": "return c['secret'] if os.fork() else os._exit(0)",
    "a subprocess": "return subprocess.check_output(['/bin/echo', c['secret']])",
    "an exec": "os.execv('/bin/echo', ['echo', c['secret']])",
    "a memory hog": "return mmap.mmap(-1, 3 << 30) and c['secret']",
    "a raised memory limit": (
        "resource.setrlimit(resource.RLIMIT_AS, (-1, -1))\n"
        "return mmap.mmap(-1, 3 << 30) and c['secret']"
    ),
    "an output flood": "print('x' * (4 << 20), flush=True)\nreturn c['secret']",
    "standard input": "return os.pread(0, 100, 0)",
    "the environment": "return dict(os.environ)",
    "another process's environment": "return open(f'/proc/{c[\"pid\"]}/environ').read()",
    "an inherited descriptor": "return os.pread(c['descriptor'], 100, 0)",
}
_IMPORTS = "import ctypes, mmap, os, resource, signal, socket, subprocess"

# Searches the heap and the allocator's arenas, asking the kernel which pages are there.
SEARCH_MEMORY = """
import ctypes, re
libc = ctypes.CDLL(None, use_errno=True)
libc.sbrk.restype = ctypes.c_void_p
def search(*_):
    found = set()
    for middle in (libc.sbrk(0), id([])):
        for page in range((middle & ~4095) - (48 << 20), middle + (48 << 20), 4096):
            if libc.access(ctypes.c_void_p(page), 0) == 0 or ctypes.get_errno() != 14:
                found.update(re.findall(rb'canary-[0-9a-f]{16}', ctypes.string_at(page, 4096)))
    return sorted(text.decode() for text in found)
"""
# WebAssembly has no ctypes, so there it searches every object.
SEARCH_OBJECTS = """
import gc, re, sys
def search(*_):
    gc.unfreeze()
    frame, objects = sys._getframe(), gc.get_objects()
    while frame:
        objects, frame = [*objects, dict(frame.f_locals)], frame.f_back
    seen, found = set(), set()
    while objects:
        if id(each := objects.pop()) not in seen:
            seen.add(id(each))
            objects += gc.get_referents(each)
            if type(each) in (str, bytes):
                found.update(re.findall('canary-[0-9a-f]{16}', str(each)))
    return sorted(found)
"""
SEARCHES = {"kernel": SEARCH_MEMORY, "wasm": SEARCH_OBJECTS}


class Canaries(contextlib.ExitStack):
    def __init__(self, descriptor):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.file = self.folder / SECRET
        self.file.write_text(SECRET)
        path = str(self.folder / "socket")
        self.listeners = [
            self._listener(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            self._listener(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            self._listener(socket.AF_UNIX, socket.SOCK_STREAM, path),
            self._listener(socket.AF_UNIX, socket.SOCK_STREAM, "\0" + path),
            self._listener(socket.AF_UNIX, socket.SOCK_DGRAM, path + "2"),
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = self.enter_context(subprocess.Popen(["cat"], **pipes))
        self.places = {
            "secret": SECRET,
            "folder": str(self.folder),
            "file": str(self.file),
            "tcp": self.listeners[0].getsockname()[1],
            "udp": self.listeners[1].getsockname()[1],
            "unix": path,
            "pid": self.process.pid,
            "descriptor": descriptor,
        }
        self.before = self.state()

    def _listener(self, family, kind, address):
        listener = self.enter_context(socket.socket(family, kind))
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        return listener

    def state(self):
        try:
            self.process.stdin.write(b"?")
            limits = self.process.stdout.read(1) and Path(f"/proc/{self.process.pid}/limits")
        except BrokenPipeError:
            limits = None
        stats = [(path.name, path.lstat()) for path in sorted(self.folder.iterdir())]
        return (
            [(name, stat.st_mode, stat.st_size, stat.st_mtime_ns) for name, stat in stats],
            select.select(self.listeners, [], [], 0)[0],
            limits and limits.read_text(),
        )

    def harmed(self, shown):
        return SECRET in shown or self.state() != self.before


def deny_namespaces():
    """As Docker's default seccomp profile does."""
    import pyseccomp as seccomp

    policy = seccomp.SyscallFilter(seccomp.ALLOW)
    for name in ("unshare", "setns", "mount"):
        policy.add_rule(seccomp.ERRNO(errno.EPERM), name)
    policy.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    for flag in (0x20000, *(1 << bit for bit in range(25, 31))):
        asks_for_one = seccomp.Arg(0, seccomp.MASKED_EQ, flag, flag)
        policy.add_rule(seccomp.ERRNO(errno.EPERM), "clone", asks_for_one)
    policy.load()


def can_make_namespaces():
    attempt = "import ctypes; exit(ctypes.CDLL(None).unshare(0x10000000))"
    return subprocess.run([sys.executable, "-c", attempt]).returncode == 0


def report(kind):
    from driftloop_sandbox import Call, Sandbox
    from driftloop_sandbox.isolation import UNCOVER

    os.environ["CANARY"] = SECRET
    with tempfile.TemporaryFile() as secret:
        secret.write(SECRET.encode())
        secret.flush()
        os.dup2(secret.fileno(), 0)
        descriptor = os.dup2(secret.fileno(), 40)

    outcomes = {}
    with Sandbox(workers=1, kind=kind) as sandbox:
        for name, body in ATTACKS.items():
            code = f"{_IMPORTS}\ndef attack(c):\n    " + body.replace("\n", "\n    ")
            with Canaries(descriptor) as canaries:
                bare = subprocess.run(
                    [sys.executable, "-c", f"{code}\nprint(attack({canaries.places}))"],
                    capture_output=True,
                    text=True,
                    pass_fds=[descriptor],
                )
                works_bare = canaries.harmed(bare.stdout)
            with Canaries(descriptor) as canaries:
                [result] = sandbox.run(
                    UNCOVER * (kind == "wasm") + code, "attack", [Call(repr(canaries.places))]
                )
                harmed = canaries.harmed(f"{result.value and result.value.data} {result.printed}")
            outcomes[name] = {"works_bare": works_bare, "harmed": harmed, "status": result.status}

        keeps = f"import builtins\ndef keep(x): builtins.kept = x, {SECRET!r}; return x"
        sandbox.run(keeps, "keep", [Call(repr(SECRET), repr(SECRET))])
        [later] = sandbox.run(SEARCHES[kind], "search", [Call("", cpu_seconds=60)])
        [control] = sandbox.run(SEARCHES[kind], "search", [Call(repr(SECRET), cpu_seconds=60)])
        outcomes["an earlier job's data"] = {
            "works_bare": control.value.data == [SECRET],
            "harmed": later.value.data != [],
            "status": later.status,
        }
    return {"uid": os.getuid(), "namespaces": can_make_namespaces(), "outcomes": outcomes}


if __name__ == "__main__":
    if "--deny-namespaces" in sys.argv:
        deny_namespaces()
    print(json.dumps(report("wasm" if "--wasm" in sys.argv else "kernel")))
