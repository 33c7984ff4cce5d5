"""Turns a program's results into bytes and back, so that a caller can keep them."""

import marshal
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from driftloop_sandbox import codec
from driftloop_sandbox.cases import Call, Result, Script, Status
from driftloop_sandbox.value import Value


class PackedValue(Value):
    """It is decoded only when it is looked at.

    As an expected value, it passes a program that returns the very same bytes.
    """

    encoded: bytes

    def __init__(self, encoded: bytes, complete: bool, strict_booleans: bool) -> None:
        vars(self).update(encoded=encoded, complete=complete, strict_booleans=strict_booleans)

    @cached_property
    def data(self) -> Any:
        return codec.decode(self.encoded)[0]


class _PackedCalls(PackedValue):
    """These are a script's calls. The first part of each is what it returned."""

    @cached_property
    def data(self) -> Any:
        return [call[0] for call in codec.decode(self.encoded)[0]]


def pack_results(results: Sequence[Result]) -> bytes | None:
    """Returns None if the values were too large to stay in memory."""
    rows = []
    for each in results:
        if each.value and not each.encoded:
            return None
        value = (each.value.complete, each.value.strict_booleans) if each.value else None
        outcome = each.status.value, each.detail, each.printed, each.cpu_seconds
        rows.append((*outcome, each.encoded, value))
    return marshal.dumps(rows)


def unpack_results(packed: bytes, tests: Sequence[Call | Script]) -> list[Result]:
    """Takes only what `pack_results` made of those tests' results, in this version."""
    results = []
    for test, row in zip(tests, marshal.loads(packed), strict=True):
        status, detail, printed, cpu_seconds, encoded, traits = row
        kind = _PackedCalls if isinstance(test, Script) else PackedValue
        value = kind(encoded, *traits) if traits else None
        results.append(Result(Status(status), value, detail, printed, cpu_seconds, encoded))
    return results
