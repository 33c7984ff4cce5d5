"""Starts a sandbox of one kind, and tests it."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from driftloop_sandbox.cases import Limits
from driftloop_sandbox.child import Parent
from driftloop_sandbox.errors import IsolationError, SandboxError
from driftloop_sandbox.isolation import Isolation, self_test

KINDS = "auto", "kernel", "wasm"


class Started(NamedTuple):
    """This holds the parent that was tested, and a function that makes another like it."""

    isolation: Isolation
    parent: Parent
    new_parent: Callable[[], Parent]


def started(kind: str, limits: Limits, cache: Path | None, *, unsafe: bool) -> Started:
    if kind not in KINDS:
        raise ValueError(f"a sandbox's kind is one of {', '.join(KINDS)}, and not {kind!r}")
    if kind == "wasm":
        return _wasm(limits, cache)
    try:
        return _kernel(limits, unsafe=unsafe)
    except SandboxError as refusal:
        if kind == "kernel":
            raise type(refusal)(f"{refusal}. The WebAssembly sandbox runs anywhere") from None
        try:
            return _wasm(limits, cache)
        except SandboxError as error:
            raise IsolationError(f"{refusal}. And {error}") from None


def _tested(parent: Parent, limits: Limits, kind: str) -> Isolation:
    try:
        return self_test(parent, limits, kind)
    except BaseException:
        parent.close()
        raise


def _kernel(limits: Limits, *, unsafe: bool) -> Started:
    if sys.platform != "linux":
        raise IsolationError(f"the kernel cannot isolate code on {sys.platform}")
    try:
        from driftloop_sandbox.kernel.warm_parent import WarmParent, python_guest

        first = WarmParent(limits, guest := python_guest())
    except (ImportError, AttributeError, OSError) as error:
        raise IsolationError(f"the kernel's sandbox cannot start: {error}") from None
    isolation = replace(
        _tested(first, limits, "kernel"),
        landlock_version=first.landlock_version,
        seccomp=first.seccomp,
    )
    if isolation.missing and not unsafe:
        first.close()
        raise IsolationError(_refusal(isolation))
    return Started(isolation, first, partial(WarmParent, limits, guest, isolation))


def _refusal(isolation: Isolation) -> str:
    from driftloop_sandbox.kernel.seccomp import compiled_filter

    causes = [f"these are not contained: {', '.join(isolation.missing)}"]
    if not isolation.landlock_version:
        causes.append("the kernel has no Landlock (it needs Linux 5.13, and gVisor lacks it)")
    if not compiled_filter():
        causes.append("libseccomp is not installed (libseccomp2 on Debian)")
    elif not isolation.seccomp:
        causes.append("the kernel refused the seccomp filter")
    return f"the kernel cannot isolate code on this machine: {'; '.join(causes)}"


def _wasm(limits: Limits, cache: Path | None) -> Started:
    from platformdirs import user_cache_path

    from driftloop_sandbox.wasm.component import compiled_component
    from driftloop_sandbox.wasm.parent import WasmParent

    if limits.memory_bytes > 4 << 30:
        raise IsolationError("WebAssembly cannot give a program more than 4096 MiB")
    cache = cache or user_cache_path("driftloop")
    new_parent = partial(WasmParent, compiled_component(cache), limits)
    try:
        isolation = _tested(first := new_parent(), limits, "wasm")
    except SandboxError as error:
        if "compatible with" not in str(error):
            raise
        compiled_component(cache, rebuild=True)  # the cache came from a machine with another CPU
        isolation = _tested(first := new_parent(), limits, "wasm")
    if isolation.missing:
        first.close()
        raise IsolationError(f"WebAssembly does not contain {', '.join(isolation.missing)}")
    return Started(isolation, first, new_parent)
