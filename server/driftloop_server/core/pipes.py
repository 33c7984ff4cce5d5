"""Lets a child process keep its standard input and output for talking to its parent."""

import os
from typing import BinaryIO


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Returns the input and the output, and puts the null device in their place.

    No library can then print into the output. And on Windows, loading a library hangs while
    another thread is reading standard input.
    """
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):
        os.dup2(null, descriptor)
    os.close(null)
    return reader, writer
