"""Runs untrusted Python, JavaScript and C++ against tests, and judges what it returns from outside.

    from driftloop_sandbox import Call, Sandbox

    with Sandbox() as sandbox:
        [result] = sandbox.run("def add(a, b): return a + b", "add", [Call("1, 2", "3")])

The names exported here are public. The modules behind them are not.
"""

from driftloop_sandbox.cases import Call, Limits, Result, Script, Status, Toolchain
from driftloop_sandbox.codec import UNDEFINED
from driftloop_sandbox.errors import InvalidTestError, IsolationError, SandboxError, ToolchainError
from driftloop_sandbox.isolation import Isolation
from driftloop_sandbox.packing import pack_results, unpack_results
from driftloop_sandbox.sandbox import Sandbox
from driftloop_sandbox.value import Braces, Value

__all__ = [
    "UNDEFINED",
    "Braces",
    "Call",
    "InvalidTestError",
    "Isolation",
    "IsolationError",
    "Limits",
    "Result",
    "Sandbox",
    "SandboxError",
    "Script",
    "Status",
    "Toolchain",
    "ToolchainError",
    "Value",
    "pack_results",
    "unpack_results",
]
