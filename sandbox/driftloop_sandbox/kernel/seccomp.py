"""Lists the system calls that a sandboxed process may make. Any other kills it.

Calls are named, and libseccomp finds their numbers, so one policy serves x86-64 and arm64.
"""

import contextlib
import errno
import os
import signal
import socket
import tempfile
from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

_ALLOWED = (
    # Descriptors that are already open.
    "read readv pread64 write writev lseek close dup fstat getdents64 "
    # File metadata, which imports need. Landlock decides what may be opened.
    "stat lstat newfstatat statx access faccessat faccessat2 readlink readlinkat getcwd "
    # Memory, bounded by RLIMIT_AS.
    "brk mmap munmap mremap mprotect "
    # Time and sleep.
    "clock_gettime clock_getres gettimeofday time times getrusage nanosleep clock_nanosleep "
    "select pselect6 poll ppoll pause futex sched_yield restart_syscall "
    # Its own signal handlers and timers. The CPU limit is kept from outside and needs none.
    "rt_sigprocmask rt_sigreturn sigaltstack alarm getitimer setitimer "
    # asyncio's loop, which wakes itself through a connected pair of sockets.
    "epoll_create1 epoll_ctl epoll_wait epoll_pwait getsockname getpeername sendto recvfrom "
    # Facts about itself.
    "getpid getppid gettid getuid geteuid getgid getegid getrlimit getrandom sched_getaffinity "
    "sysinfo uname exit exit_group"
)

# F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC. Not F_SETOWN, which can send signals.
FCNTL_COMMANDS = (0, 1, 2, 3, 1030)
_FIONBIO = 0x5421  # makes a socket non-blocking
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

# An argument's index, the name of libseccomp's comparison, and its operands.
Condition = tuple[int, str, int] | tuple[int, str, int, int]


class Rule(NamedTuple):
    """A rule allows calls whose arguments meet its conditions, or has them fail with `error`."""

    calls: str
    conditions: tuple[Condition, ...] = ()
    error: int | None = None


_RULES = (
    Rule(_ALLOWED),
    # Libraries try these and carry on without them.
    Rule("madvise", error=errno.EINVAL),
    Rule("mbind", error=errno.ENOSYS),
    Rule("setrlimit", error=errno.EPERM),
    *(Rule("fcntl", ((1, "EQ", command),)) for command in FCNTL_COMMANDS),
    # A pair of stream sockets cannot be connected or addressed to anything but each other.
    Rule("socketpair", ((0, "EQ", socket.AF_UNIX), (1, "MASKED_EQ", 0xF, socket.SOCK_STREAM))),
    Rule("ioctl", ((1, "EQ", _FIONBIO),)),
    Rule("ioctl", ((1, "NE", _FIONBIO),), errno.ENOTTY),
    Rule("rt_sigaction", ((0, "NE", signal.SIGSYS),)),
    Rule("rt_sigaction", ((0, "EQ", signal.SIGSYS),), errno.EINVAL),
    Rule("prlimit64", ((2, "EQ", 0),)),
    Rule("prlimit64", ((2, "NE", 0),), errno.EPERM),
    # Landlock before its third version lets O_TRUNC through, so writing is refused here too.
    Rule("open", ((1, "MASKED_EQ", _WRITING_FLAGS, 0),)),
    Rule("openat", ((2, "MASKED_EQ", _WRITING_FLAGS, 0),)),
)

# A process that cannot send itself a fatal signal goes on to crash, which is what it meant to do.
ABORTING = Rule("tgkill", error=errno.EPERM)
# What `exec` and the C library need to start a program. Landlock decides which may start.
STARTING = (
    Rule("execve arch_prctl set_tid_address set_robust_list rt_sigaction"),
    Rule("rseq", error=errno.ENOSYS),
)


@cache
def compiled_filter(*changes: Rule) -> bytes:
    """Returns the policy as BPF, or no bytes where libseccomp is not installed.

    The changes replace all the usual rules for the calls that they name.
    """
    changed = {name for rule in changes for name in rule.calls.split()}
    kept = (r._replace(calls=" ".join(sorted({*r.calls.split()} - changed))) for r in _RULES)
    return compiled_rules([*kept, *changes], "TRAP")  # SIGSYS comes in place of the call


def compiled_rules(rules: Iterable[Rule], otherwise: Literal["TRAP", "ALLOW"]) -> bytes:
    try:
        import pyseccomp as seccomp
    except (ImportError, RuntimeError):
        return b""

    policy = seccomp.SyscallFilter(getattr(seccomp, otherwise))
    policy.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)
    with contextlib.suppress(OSError):  # before libseccomp 2.5
        policy.set_attr(seccomp.Attr.CTL_OPTIMIZE, 2)  # a tree, which the kernel loads faster
    for calls, conditions, error in rules:
        action = seccomp.ALLOW if error is None else seccomp.ERRNO(error)
        tests = [seccomp.Arg(at, getattr(seccomp, how), *rest) for at, how, *rest in conditions]
        for name in calls.split():
            policy.add_rule(action, name, *tests)

    with tempfile.TemporaryFile() as exported:
        policy.export_bpf(exported)
        exported.seek(0)
        return exported.read()


def name_of_call(number: int) -> str:
    import pyseccomp as seccomp

    try:
        return str(seccomp.resolve_syscall(seccomp.Arch.NATIVE, number).decode())
    except (OSError, ValueError, AttributeError):
        return f"number {number}"
