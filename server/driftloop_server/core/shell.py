"""Writes and reads command lines as this system's shell does."""

import shlex
import subprocess
import sys
from collections.abc import Sequence


def joined(arguments: Sequence[str]) -> str:
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(arguments)


def split(line: str) -> list[str]:
    """Splits a line. On Windows a backslash is part of a path, and escapes nothing."""
    return shlex.split(line.replace("\\", "\\\\") if sys.platform == "win32" else line)
