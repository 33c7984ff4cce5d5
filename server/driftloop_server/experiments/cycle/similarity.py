"""Computes the similarity S of two texts or of two programs. Their distance is 1 - S."""

from collections.abc import Sequence

from driftloop_sandbox import Result, Status
from driftloop_server.core.protocols import Vector


def text_similarity(first: Vector, second: Vector) -> float:
    """Returns the cosine, floored at 0 so that no description scores below a missing one."""
    return min(1.0, max(0.0, round(float(first @ second), 12)))


def code_similarity(first: Sequence[Result], second: Sequence[Result], tolerance: float) -> float:
    """Returns the share of tests on which two programs return equal values."""
    return sum(_agree(a, b, tolerance) for a, b in zip(first, second, strict=True)) / len(first)


def output_match(first: Sequence[Result], second: Sequence[Result], tolerance: float) -> float:
    """Returns IdentityChain's Test Output Match (TOM).

    It is like `code_similarity`, but two equal errors match too.
    """
    pairs = zip(first, second, strict=True)
    return sum(_agree(a, b, tolerance) or _fail_alike(a, b) for a, b in pairs) / len(first)


def _fail_alike(first: Result, second: Result) -> bool:
    if first.value or second.value or first.status is not second.status:
        return False
    return first.status is not Status.EXCEPTION or first.detail == second.detail


def _agree(first: Result, second: Result, tolerance: float) -> bool:
    if first.status is second.status is Status.PASSED:
        return True  # equal by the test's own rule, which may ignore order or accept any root
    if first.value is None or second.value is None:
        return False  # two crashes are not agreement
    return first.value.matches(second.value, tolerance)
