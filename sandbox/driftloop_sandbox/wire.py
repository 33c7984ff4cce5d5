"""Defines the frames between the host and a sandboxed process.

The host sends marshalled tuples. A sandboxed process is not trusted, so it answers with a fixed
header and two byte strings: a body, and what it printed.
"""

import marshal
import struct

REQUEST = struct.Struct("<I")  # size
REPLY = struct.Struct("<BfIH")  # kind, CPU seconds, size of the body, size of the printed text
PARENT_MESSAGE = struct.Struct("<ci")  # kind, and a process id or a wait status

MAX_PRINTED = 2000
MAX_DETAIL = 500

# To and from the warm parent.
FORK, END = b"F", b"E"

# From either kind of process.
READY = 0
RETURNED = 1  # the body is an encoded value; the body of each failure is a line of text
RAISED = 2
SYNTAX_ERROR = 3
NO_CODE = 4
OUT_OF_MEMORY = 5
FORBIDDEN = 6
UNSUPPORTED = 7
FORBIDDEN_CALL = 8  # the body is the number of a system call, and the process has ended
# From a judge alone.
CALL = 9
PASSED = 10
FAILED = 11


def framed(request: object) -> bytes:
    data = marshal.dumps(request, 4)  # type: ignore[arg-type]  # a version that every Python reads
    return REQUEST.pack(len(data)) + data
