"""Makes the raw system calls that Python's `os` lacks."""

import ctypes
import os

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
