"""Puts into words the parts that many results share: figures, models, sampling and usage."""

import json
import math
from collections.abc import Iterable
from typing import Any

from driftloop import messages
from driftloop_server.core.words import counted
from driftloop_server.experiments.cycle.metrics import METRICS
from driftloop_server.stats.estimate import Estimate

_HEADING_WORDS = {
    "kl_divergence_p999": "divergence, 99.9th percentile",
    "kl_divergence_p99": "divergence, 99th percentile",
    "kl_divergence": "divergence",
    "top_token_agreement": "same top token",
    "flips_to_fail": "now fail",
    "flips_to_pass": "now pass",
    "pass_at_": "pass@",
    "_writing": " in writing",
    "_describing": " in describing",
}


def interval(estimate: messages.Estimate | Estimate, digits: int = 2) -> str:
    value, low, high = (f"{n:z.{digits}f}" for n in (estimate.value, estimate.low, estimate.high))
    return f"{value} [{low}, {high}]"


def enum_words(enum: Any, number: int) -> str:
    """Returns an enum value in words, such as "wrong value" for STATUS_WRONG_VALUE."""
    if number not in enum.values():
        return "unknown"
    name: str = enum.Name(number)
    return name.partition("_")[2].lower().replace("_", " ")


def pass_at_k(metric: str) -> int | None:
    """Returns the k of a metric such as "pass_at_10", or None for any other metric."""
    k = metric.removeprefix("pass_at_")
    return int(k) if k != metric and k.isdecimal() else None


def name_metric(metric: str) -> str:
    """Returns words for a heading, such as "divergence in writing" for `kl_divergence_writing`."""
    for name, words in _HEADING_WORDS.items():
        metric = metric.replace(name, words)
    return metric.replace("_", " ")


def ordered_metrics(names: Iterable[str]) -> list[str]:
    """Puts a study's metrics in the order of their definitions, then pass@k, then any others."""
    given = set(names)
    others = sorted(given - METRICS.keys(), key=lambda name: (pass_at_k(name) or math.inf, name))
    return [name for name in METRICS if name in given] + others


def cycles_shown(cycles: int) -> list[int]:
    """Returns the first cycle, the last, and few enough between them to fit a table."""
    stride = max(1, math.ceil(cycles / 10))
    return [*range(0, cycles, stride), cycles]


def name_models(started: messages.Started) -> str:
    names = [_name_model(started.model)]
    if started.HasField("describer"):
        names.append(f"described by {_name_model(started.describer)}")
    if started.HasField("writer"):
        names.append(f"judged by {_name_model(started.writer)}")
    return ", ".join(names)


def _name_model(model: messages.ModelInfo) -> str:
    name = model.alias.removesuffix(f":{model.quantization}")
    real_name = (model.name or model.endpoint_model).removesuffix(f":{model.quantization}")
    if real_name and name not in real_name:
        name += f" ({real_name})"
    if model.quantization:
        name += f" at {model.quantization}"
    if model.adapter_sha256:
        name += " with an adapter"
    if model.HasField("exact") and not model.exact:
        name += " (inexact)"
    return name


def describe_temperature(started: messages.Started, summary: messages.Summary) -> str:
    """Names the temperature that was in force, which for an endpoint may not be the one asked."""
    fields = json.loads(started.model.endpoint_fields or "{}")
    asked = None if "temperature" in summary.refused_fields else started.sampling.temperature
    temperature = fields.get("temperature", asked)
    if temperature is None:
        return "the endpoint's own temperature"
    return f"temperature {temperature:g}" if isinstance(temperature, int | float) else ""


def describe_sampling(sampling: messages.Sampling) -> str:
    """Names the settings that were in force beside the temperature, and where they came from."""
    settings = {
        "repeat penalty": (sampling.repeat_penalty or 1, 1),
        "presence penalty": (sampling.presence_penalty, 0),
        "frequency penalty": (sampling.frequency_penalty, 0),
    }
    if sampling.temperature:
        narrowing = {
            "top-k": (sampling.top_k, 0),
            "top-p": (sampling.top_p or 1, 1),
            "min-p": (sampling.min_p, 0),
        }
        settings = narrowing | settings
    parts = [f"{name} {value:g}" for name, (value, off) in settings.items() if value != off]
    if sampling.recommended:
        parts.append("defaults as the model's file recommends")
    if sampling.system:
        parts.append("with a system prompt")
    return ", ".join(parts)


def describe_thinking(started: messages.Started, summary: messages.Summary) -> str:
    if summary.usage.reasoning_tokens or started.sampling.thinking == messages.THINKING_ON:
        return "thinking"
    if started.sampling.thinking == messages.THINKING_OFF and not started.inversion.direct:
        return "thinking off"
    return ""


def describe_usage(usage: messages.Usage) -> str:
    parts = {
        "in prompts": usage.prompt_tokens,
        "in replies": usage.reply_tokens,
        "in reasoning": usage.reasoning_tokens,
        "in tries that were not used": usage.retried_tokens,
    }
    used = counted(usage.requests, "request")
    if usage.total_tokens:
        split = ", ".join(f"{tokens:,.0f} {name}" for name, tokens in parts.items() if tokens)
        used += f" and {usage.total_tokens:,.0f} tokens: {split}"
    if usage.closed_reasoning_requests:
        used += f". Reasoning was closed at its limit in {usage.closed_reasoning_requests}"
    if usage.uncounted_requests:
        used += f". The model gave no token counts for {usage.uncounted_requests}"
    return f"{used}."


def describe_served(served: messages.Served) -> str:
    answered = f"{served.alias} answered as {served.served_model or 'no name'}"
    return f"{answered}, fingerprint {served.fingerprint}" if served.fingerprint else answered


def describe_sandbox(sandbox: messages.SandboxInfo) -> str:
    name = "the WebAssembly sandbox" if sandbox.kind == "wasm" else "the kernel's sandbox"
    runners = [f"Python {sandbox.python_version}", *sandbox.toolchains]
    return f"{name} with {' and '.join(runners)}"
