"""Makes the raw system calls that Python's `os` lacks."""

import ctypes
import os
from collections.abc import Callable

_libc = ctypes.CDLL(None, use_errno=True)
_prctl, _syscall = _libc.prctl, _libc.syscall
_prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]

SET_PARENT_DEATH_SIGNAL = 1
SET_DUMPABLE = 4
SET_NO_NEW_PRIVILEGES = 38
_SET_SECCOMP, _SECCOMP_FILTER = 22, 2


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prctl(option: int, first: int, second: int = 0) -> None:
    _checked(_prctl(option, first, second, 0, 0))


def syscall(*arguments: int | bytes | None) -> int:
    return _checked(_syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))


class SeccompFilter(ctypes.Structure):
    """Mirrors the kernel's `sock_fprog`."""

    _fields_ = (("length", ctypes.c_ushort), ("program", ctypes.c_char_p))

    def load(self) -> None:
        prctl(_SET_SECCOMP, _SECCOMP_FILTER, ctypes.addressof(self))


_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(ctypes.c_int), ctypes.c_void_p)
_SIGSYS, _SA_SIGINFO = 31, 4
_SI_SYSCALL = 6  # its index among the integers of `siginfo_t`


class _Action(ctypes.Structure):
    """This is the C library's `struct sigaction`."""

    _fields_ = (
        ("handler", _Handler),
        ("mask", ctypes.c_ubyte * 128),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


def on_forbidden_call(report: Callable[[int], None]) -> object:
    """Has `report` called with the call's number, for as long as the result is kept alive.

    Python's own signal handlers are not told the number.
    """
    action = _Action(_Handler(lambda _, info, __: report(info[_SI_SYSCALL])), flags=_SA_SIGINFO)
    _checked(_libc.sigaction(_SIGSYS, ctypes.byref(action), None))
    return action
