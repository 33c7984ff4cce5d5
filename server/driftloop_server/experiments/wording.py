"""Puts results into words, for the terminal and the report alike."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from driftloop import messages
from driftloop_server.experiments.cycle.metrics import METRICS

T = TypeVar("T")

FINISH_IT = "To finish it, repeat its command with --resume and the file's name"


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
        real = (model.name or model.endpoint_model).removesuffix(f":{model.quantization}")
        name += f" ({real})" * bool(real and name not in real)
        name += f" at {model.quantization}" * bool(model.quantization)
        name += " with an adapter" * bool(model.adapter_sha256)
        return name + " (inexact)" * (model.HasField("exact") and not model.exact)

    described = f", described by {named(started.describer)}" * started.HasField("describer")
    return named(started.model) + described


def temperature_of(started: messages.Started, summary: messages.Summary) -> str:
    """Says how the replies were sampled, where that is not simply greedy."""
    fields = json.loads(started.model.endpoint_fields or "{}")
    asked = None if "temperature" in summary.refused_fields else started.sampling.temperature
    temperature = fields.get("temperature", asked)
    if temperature is None:
        return "the endpoint's own temperature"
    return f"temperature {temperature:g}" if isinstance(temperature, int | float) else ""


def thinking_of(started: messages.Started, summary: messages.Summary) -> list[str]:
    if summary.usage.reasoning_tokens or started.sampling.thinking == messages.THINKING_ON:
        return ["thinking"]
    is_off = started.sampling.thinking == messages.THINKING_OFF and not started.inversion.direct
    return ["thinking off"] * is_off


def usage_of(summary: messages.Summary) -> str:
    usage = summary.usage
    parts = {
        "in prompts": usage.prompt_tokens,
        "in replies": usage.reply_tokens,
        "in reasoning": usage.reasoning_tokens,
        "in tries that were not used": usage.retried_tokens,
    }
    found = counted(usage.requests, "request")
    if usage.total_tokens:
        split = ", ".join(f"{tokens:,.0f} {name}" for name, tokens in parts.items() if tokens)
        found += f" and {usage.total_tokens:,.0f} tokens: {split}"
    uncounted = f" The model gave no token counts for {usage.uncounted_requests}."
    return f"{found}." + uncounted * bool(usage.uncounted_requests)


def served_of(served: messages.Served) -> str:
    fingerprint = f", fingerprint {served.fingerprint}" * bool(served.fingerprint)
    return f"{served.alias} answered as {served.served_model or 'no name'}{fingerprint}"


def sandbox_of(sandbox: messages.SandboxInfo) -> str:
    name = "the WebAssembly sandbox" if sandbox.kind == "wasm" else "the kernel's sandbox"
    runners = [f"Python {sandbox.python_version}", *sandbox.toolchains]
    return f"{name} with {' and '.join(runners)}"
