"""Defines the flags that configure a server, whether `serve` starts it or another command does."""

from collections.abc import Callable
from typing import Any

import click

from driftloop_server.cli.help import option
from driftloop_server.cli.options import COUNT, not_nan, together
from driftloop_server.core.settings import KV_CACHE_TYPES, Listener, Settings


def _setting(flag: str, description: str, **more: Any) -> Callable[[Any], Any]:
    name = flag.removeprefix("--").replace("-", "_")
    return option(
        flag,
        default=getattr(Settings if hasattr(Settings, name) else Listener, name),
        show_default=True,
        envvar=f"DRIFTLOOP_{name.upper()}",
        callback=not_nan,
        help=description,
        **more,
    )


scoring_settings = together(
    _setting("--encoder", "The sentence-transformers model that compares texts."),
    _setting("--entailer", "The inference model that judges entailment."),
    _setting("--encoder-device", "Where those two run: cpu, cuda, cuda:N or mps.", metavar="D"),
)

server_settings = together(
    _setting(
        "--max-programs",
        "The most programs in the sandbox at once.  [default: 4 a core, and at least 16]",
        type=click.IntRange(1, 4096),
        metavar="N",
    ),
    _setting("--max-loaded", "The most models in memory at once.", type=COUNT, metavar="N"),
    _setting(
        "--log-level", "The least that is logged.", type=click.Choice(["info", "warning", "error"])
    ),
)

_PEM = click.Path(exists=True, dir_okay=False)
listener_settings = together(
    _setting(
        "--listen",
        "Where to listen. Port 0 picks a free one, and unix:PATH is a socket.",
        metavar="HOST:PORT",
    ),
    _setting("--tls-cert", "The server's certificate chain, in PEM.", type=_PEM),
    _setting("--tls-key", "Its private key.", type=_PEM),
    _setting("--tls-client-ca", "Admit only callers whose certificate this CA signed.", type=_PEM),
    _setting("--insecure", "Listen beyond loopback without TLS or a token.", is_flag=True),
    _setting("--max-calls", "Calls at once. More are refused.", type=COUNT, metavar="N"),
    _setting(
        "--drain-seconds",
        "How long calls may go on after SIGTERM.",
        type=click.FloatRange(0, 86400),
        metavar="S",
    ),
    _setting("--metrics-listen", "Serve Prometheus metrics here.", metavar="HOST:PORT"),
    _setting("--http-listen", "Also serve JSON and pages over HTTP here.", metavar="HOST:PORT"),
    _setting(
        "--runs-dir",
        "Keep runs that outlive their connection in this folder.",
        type=click.Path(file_okay=False),
    ),
    _setting("--max-runs", "The most runs that it keeps.", type=COUNT, metavar="N"),
    _setting("--max-runs-mib", "From this size on, it takes no new run.", type=COUNT, metavar="N"),
    _setting("--parallel-runs", "How many of them go at once.", type=COUNT, metavar="N"),
)

cache_option = _setting(
    "--cache-dir",
    "Where converted models, replies and whatever else is made once are kept.",
    type=click.Path(file_okay=False),
)

model_settings = together(
    option(
        "--adapter",
        "adapters",
        multiple=True,
        metavar="[ALIAS=]FILE",
        envvar="DRIFTLOOP_ADAPTERS",
        help="A LoRA adapter in GGUF, for the model of that alias or else the first.",
    ),
    _setting(
        "--chat-template",
        "A Jinja file that replaces the chat template of every local model.",
        type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    ),
    _setting(
        "--parallel",
        "Replies generated at once. With --server, only how much of this run is in flight.  "
        "[default: up to 96 as memory allows, or 16 for an endpoint]",
        type=click.IntRange(1, 256),
        metavar="N",
    ),
    _setting(
        "--context",
        "The most tokens in one prompt and its reply.  [default: what the model was trained for]",
        type=click.IntRange(16, 2**20),
        metavar="N",
    ),
    _setting(
        "--kv-cache",
        f"The type of the KV cache: {', '.join(KV_CACHE_TYPES)}. MODEL+kv:TYPE sets one model's.",
        type=click.Choice(KV_CACHE_TYPES, case_sensitive=False),
        metavar="TYPE",
    ),
    _setting(
        "--model-memory-mib",
        "The most memory for a model and its KV cache.  [default: what is free]",
        type=click.IntRange(1, 2**30),
        metavar="N",
    ),
    _setting(
        "--threads",
        "The most CPU threads for llama.cpp.  [default: the cores it may use]",
        type=click.IntRange(1, 512),
        metavar="N",
    ),
    _setting(
        "--inexact",
        "Use kernels that are faster for few chains, but whose replies vary with the batch.",
        is_flag=True,
    ),
    _setting(
        "--gpu-layers",
        "Layers on the GPU, or -1 for all.  [default: all with Metal, and else none]",
        type=click.IntRange(-1, 9999),
        metavar="N",
    ),
    _setting(
        "--gpu-device",
        "Use only this GPU, counted from 0.  [default: all]",
        type=click.IntRange(0, 255),
        metavar="N",
    ),
    cache_option,
)

endpoint_settings = together(
    option(
        "--endpoint-field",
        "endpoint_fields",
        multiple=True,
        metavar="[ALIAS:]NAME=JSON",
        envvar="DRIFTLOOP_ENDPOINT_FIELDS",
        help="Add or change a field of an endpoint's requests, or drop it with null. Repeat it.",
    ),
    option(
        "--endpoint-header",
        "endpoint_headers",
        multiple=True,
        metavar="[ALIAS:]NAME=VALUE",
        envvar="DRIFTLOOP_ENDPOINT_HEADERS",
        help="Add or change a header, or drop it with no value. env:VARIABLE reads a secret.",
    ),
    _setting(
        "--endpoint-patience",
        "The longest wait for an endpoint's rate limit to pass.",
        type=click.FloatRange(0, 7 * 86400),
        metavar="S",
    ),
)

sandbox_choice = together(
    _setting(
        "--sandbox",
        "What confines programs. With auto, Linux's kernel where it can, and else WebAssembly.",
        type=click.Choice(["auto", "kernel", "wasm"]),
    ),
    _setting(
        "--unsafe-sandbox", "Use the kernel's sandbox even where it cannot isolate.", is_flag=True
    ),
)

sandbox_settings = together(
    _setting(
        "--cpu-seconds", "CPU time for each test.", type=click.FloatRange(0.01, 3600), metavar="S"
    ),
    _setting(
        "--memory-mib", "Memory for each program.", type=click.IntRange(64, 2**20), metavar="N"
    ),
    sandbox_choice,
)
