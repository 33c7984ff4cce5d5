"""Builds the document that says what a server has, and whether it can be trusted."""

from collections.abc import Iterator, Mapping
from typing import Any

from driftloop import messages
from driftloop_server.present.document import Answer, Document, Listing
from driftloop_server.present.words import describe_sandbox


def document(info: messages.GetInfoResponse, exactness: Mapping[str, Any] | None) -> Document:
    """`exactness` has the fields of that name in the JSON, or is None if it was not checked."""
    facts = list(_sandbox_facts(info))
    facts += [("Model", _describe_model(model)) for model in info.models]
    facts += [("Encoder", info.encoder.name), ("Exactness", _describe_exactness(exactness))]
    lines = [f"{name + ':':<11}{fact}" for name, fact in facts]
    return [_answer(info.sandbox, exactness), Listing([f"driftloop {info.version}", *lines])]


def _answer(sandbox: messages.SandboxInfo, exactness: Mapping[str, Any] | None) -> Answer:
    if not sandbox.isolated:
        return Answer("Programs cannot be isolated here.")
    if exactness and not exactness["exact"]:
        return Answer("Programs are isolated, but the model's replies depend on batching.")
    return Answer("All that was checked holds.")


def _sandbox_facts(info: messages.GetInfoResponse) -> Iterator[tuple[str, str]]:
    sandbox = info.sandbox
    if sandbox.refusal:
        yield "Sandbox", f"execution is refused: {sandbox.refusal}"
        return
    state = "isolated" if sandbox.isolated else "NOT isolated"
    yield "Sandbox", f"{state}, in {describe_sandbox(sandbox)}"
    yield "Enforced", ", ".join(sandbox.enforced)
    if sandbox.missing:
        yield "Missing", ", ".join(sandbox.missing)
    if sandbox.kind != "wasm":
        version = sandbox.landlock_version
        yield "Landlock", f"version {version}" if version else "none"
        yield "seccomp", "allow-list loaded" if sandbox.seccomp else "none"
    yield "Limits", f"{sandbox.cpu_seconds:g} s of CPU a test, {sandbox.memory_mib} MiB"
    for each in info.languages:
        state = f"cannot run: {each.refusal}" if each.refusal else each.toolchain
        yield "Language", f"{each.name} ({state})"


def _describe_model(model: messages.ModelInfo) -> str:
    if not model.loaded:
        state = "not loaded"
    elif model.endpoint_model:
        state = f"an endpoint's {model.endpoint_model}"
    else:
        state = f"{model.quantization}, {model.weights_sha256[:12]}, threads: {model.threads}"
    return f"{model.alias} ({state})"


def _describe_exactness(found: Mapping[str, Any] | None) -> str:
    if not found:
        return "not checked. That takes --model and a working sandbox"
    return (
        f"{found['model']} is {'exact' if found['exact'] else 'NOT exact'} here. "
        f"{found['equal_replies']} of {found['replies']} replies were the same alone and batched"
    )
