"""Holds the settings that an operator chooses when a server starts."""

from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_cache_path

QUICK_START_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MANY_SLOTS = 96  # a local model's, so that its passes are wide
FEW_SLOTS = 16  # an endpoint's, or those of a model with recurrent layers
DEFAULT_KV_CACHE = "f16"
KV_CACHE_TYPES = "f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"


@dataclass(frozen=True, kw_only=True)
class Settings:
    models: tuple[str, ...] = (QUICK_START_MODEL,)
    adapters: tuple[str, ...] = ()
    chat_template: str | None = None
    endpoint_fields: tuple[str, ...] = ()
    endpoint_headers: tuple[str, ...] = field(default=(), repr=False)
    endpoint_patience: float = 1800.0
    max_loaded: int = 2
    ray: str | None = None
    encoder: str = DEFAULT_ENCODER
    entailer: str = "facebook/bart-large-mnli"
    parallel: int | None = None
    context: int | None = None
    kv_cache: str = DEFAULT_KV_CACHE
    model_memory_mib: int | None = None
    threads: int | None = None
    inexact: bool = False
    gpu_layers: int | None = None
    gpu_device: int | None = None
    encoder_device: str = "cpu"
    cpu_seconds: float = 3.0
    memory_mib: int = 1024
    max_programs: int | None = None
    sandbox: str = "auto"
    unsafe_sandbox: bool = False
    cache_dir: str | None = None
    log_level: str = "info"
    prints_progress: bool = False  # as plain lines, for the user of a private server

    @property
    def cache_folder(self) -> Path:
        return Path(self.cache_dir or user_cache_path("driftloop"))


@dataclass(frozen=True, kw_only=True)
class Listener:
    """A listener says where the server can be reached, by whom, and what it keeps for them.

    Workers never see it.
    """

    listen: str = "127.0.0.1:50051"
    token: str = field(default="", repr=False)
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_client_ca: str | None = None
    insecure: bool = False
    max_calls: int = 128
    drain_seconds: float = 25.0
    metrics_listen: str | None = None
    http_listen: str | None = None
    runs_dir: str | None = None
    max_runs: int = 1000
    max_runs_mib: int = 20 << 10
    parallel_runs: int = 4
