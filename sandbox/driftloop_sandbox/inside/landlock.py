"""Limits a sandboxed process to reading its language's library and shared objects.

Other installed packages stay closed, because some hold benchmarks with their answers.
"""

import os
import struct
import sys
from collections.abc import Iterable, Iterator

from driftloop_sandbox.inside.kernel import syscall

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on x86-64 and arm64
_EXECUTE, _READ_FILE, _READ_DIRECTORY = 1 << 0, 1 << 2, 1 << 3
_FILE_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}  # later versions have 16
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_SYSTEM_FILES = ("/etc/ld.so.cache", "/usr/share/zoneinfo", "/dev/null", "/dev/urandom")


def restrict(readable: Iterable[str], listable: Iterable[str], executable: Iterable[str]) -> int:
    """Confines this process and its children, and returns the kernel's Landlock version."""
    version = syscall(_CREATE_RULESET, None, 0, 1)
    ruleset = _ruleset((1 << _FILE_RIGHTS_BY_VERSION.get(version, 16)) - 1)
    for folder in listable:
        _allow(ruleset, folder, _READ_DIRECTORY)
    for path in (*readable, *_SYSTEM_FILES):
        _allow(ruleset, path, _READ_FILE | (_READ_DIRECTORY if os.path.isdir(path) else 0))
    for path in executable:
        _allow(ruleset, path, _READ_FILE | _EXECUTE)
    _enter(ruleset)
    return version


def part_from_siblings() -> None:
    """Enters a domain of its own, from which not even root can open a sibling's files in /proc."""
    _enter(_ruleset(_EXECUTE))


def _ruleset(handled_rights: int) -> int:
    return syscall(_CREATE_RULESET, struct.pack("=Q", handled_rights), 8, 0)


def _enter(ruleset: int) -> None:
    syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    if os.path.exists(path) and (rights & _READ_FILE or os.path.isdir(path)):
        descriptor = os.open(path, os.O_PATH)
        syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)


def standard_library() -> Iterator[str]:
    for entry in os.scandir(os.path.dirname(os.__file__)):
        if entry.name not in _PACKAGE_FOLDERS:
            yield entry.path
    yield from (folder for folder in sys.path if folder.endswith("lib-dynload"))


def shared_objects() -> Iterator[str]:
    """Yields the shared objects beside those that Python has loaded, for modules such as zlib."""
    with open("/proc/self/maps") as maps:
        loaded = {line.split(None, 5)[-1].strip() for line in maps if ".so" in line}
    for folder in {os.path.join(sys.base_prefix, "lib"), *map(os.path.dirname, loaded)}:
        if os.path.isdir(folder):
            yield from (e.path for e in os.scandir(folder) if ".so" in e.name and e.is_file())
