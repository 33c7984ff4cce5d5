"""Lists the system calls that a sandboxed process may make. Any other kills it.

Calls are named, and libseccomp finds their numbers, so one policy serves x86-64 and arm64.
"""

import contextlib
import errno
import os
import signal
import socket
import tempfile
from functools import cache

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

# Libraries try these and carry on without them.
_REFUSED = {
    "madvise": errno.EINVAL,
    "mbind": errno.ENOSYS,
    "setrlimit": errno.EPERM,
}

# F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC. Not F_SETOWN, which can send signals.
_FCNTL_COMMANDS = (0, 1, 2, 3, 1030)
_FIONBIO = 0x5421  # makes a socket non-blocking
_WRITING_FLAGS = (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC)


@cache
def compiled_filter() -> bytes:
    """Returns the policy as BPF, or no bytes where libseccomp is not installed."""
    try:
        import pyseccomp as seccomp
    except (ImportError, RuntimeError):
        return b""

    policy = seccomp.SyscallFilter(
        seccomp.TRAP
    )  # the call is not made, and SIGSYS ends the process
    policy.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)
    with contextlib.suppress(OSError):  # before libseccomp 2.5
        policy.set_attr(seccomp.Attr.CTL_OPTIMIZE, 2)  # a tree, which the kernel loads faster
    for name in _ALLOWED.split():
        policy.add_rule(seccomp.ALLOW, name)
    for name, error in _REFUSED.items():
        policy.add_rule(seccomp.ERRNO(error), name)
    for command in _FCNTL_COMMANDS:
        policy.add_rule(seccomp.ALLOW, "fcntl", seccomp.Arg(1, seccomp.EQ, command))
    # A pair of stream sockets cannot be connected or addressed to anything but each other.
    local = seccomp.Arg(0, seccomp.EQ, socket.AF_UNIX)
    stream = seccomp.Arg(1, seccomp.MASKED_EQ, 0xF, socket.SOCK_STREAM)
    policy.add_rule(seccomp.ALLOW, "socketpair", local, stream)
    policy.add_rule(seccomp.ALLOW, "ioctl", seccomp.Arg(1, seccomp.EQ, _FIONBIO))
    policy.add_rule(seccomp.ERRNO(errno.ENOTTY), "ioctl", seccomp.Arg(1, seccomp.NE, _FIONBIO))
    policy.add_rule(seccomp.ALLOW, "rt_sigaction", seccomp.Arg(0, seccomp.NE, signal.SIGSYS))
    ours = seccomp.Arg(0, seccomp.EQ, signal.SIGSYS)
    policy.add_rule(seccomp.ERRNO(errno.EINVAL), "rt_sigaction", ours)
    policy.add_rule(seccomp.ALLOW, "prlimit64", seccomp.Arg(2, seccomp.EQ, 0))
    policy.add_rule(seccomp.ERRNO(errno.EPERM), "prlimit64", seccomp.Arg(2, seccomp.NE, 0))
    # Landlock before its third version lets O_TRUNC through, so writing is refused here too.
    for name, flags in (("open", 1), ("openat", 2)):
        read_only = seccomp.Arg(flags, seccomp.MASKED_EQ, sum(_WRITING_FLAGS), 0)
        policy.add_rule(seccomp.ALLOW, name, read_only)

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
