"""Puts results into words, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any, TypeVar

from driftloop import messages
from driftloop_server.experiments.cycle.metrics import METRICS

T = TypeVar("T")

FINISH_IT = "Run it again with another --out, and any replies in the cache are replayed"


def in_order(metrics: Mapping[str, T]) -> list[tuple[str, T]]:
    """Puts a study's metrics in the order of their definitions, and any others after them."""
    others = sorted(metrics.keys() - METRICS, key=_pass_at_k_first)
    names = [name for name in METRICS if name in metrics] + others
    return [(name, metrics[name]) for name in names]


def _pass_at_k_first(name: str) -> tuple[bool, int, str]:
    k = name.removeprefix("pass_at_")
    return not k.isdecimal(), len(k) * k.isdecimal(), name


def interval(estimate: messages.Estimate, digits: int = 2) -> str:
    value, low, high = (f"{n:z.{digits}f}" for n in (estimate.value, estimate.low, estimate.high))
    return f"{value} [{low}, {high}]"


def words(enum: Any, number: int) -> str:
    """Returns an enum value in words, such as "wrong value" for STATUS_WRONG_VALUE."""
    name: str = enum.Name(number) if number in enum.values() else "_UNKNOWN"
    return name.partition("_")[2].lower().replace("_", " ")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def cycles_shown(cycles: int) -> list[int]:
    """Returns the first cycle, the last, and few enough between them to fit a table."""
    return sorted({*range(0, cycles, -(-cycles // 10)), cycles})


def models_of(started: messages.Started) -> str:
    def named(model: messages.ModelInfo) -> str:
        name = model.alias.removesuffix(f":{model.quantization}")
        name += f" at {model.quantization}" * bool(model.quantization)
        name += " with an adapter" * bool(model.adapter_sha256)
        return name + " (inexact)" * (model.HasField("exact") and not model.exact)

    described = f", described by {named(started.describer)}" * started.HasField("describer")
    return named(started.model) + described
