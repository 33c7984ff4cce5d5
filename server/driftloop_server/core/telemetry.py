"""Defines what a server counts for Prometheus. docs/deployment.md lists the same names."""

from prometheus_client import Counter, Gauge, Histogram

CALLS_RUNNING = Gauge("driftloop_calls_running", "Calls that were admitted and have not ended")
CALL_SECONDS = Histogram(
    "driftloop_call_seconds",
    "How long calls took",
    ["method", "outcome"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2, 10, 60, 300, 1800, 7200),
)
REPLIES_PENDING = Gauge(
    "driftloop_replies_pending", "Replies that are queued or being generated", ["model"]
)
TOKENS = Counter("driftloop_tokens", "Tokens of generated replies", ["model", "kind"])
CACHE_LOOKUPS = Counter("driftloop_cache_lookups", "Replies looked for in the cache", ["result"])
PROGRAMS_PENDING = Gauge("driftloop_programs_pending", "Programs that are queued or running")
SANDBOX_TESTS = Counter("driftloop_sandbox_tests", "Tests that the sandbox ran", ["status"])
WORKERS_LOST = Counter("driftloop_workers_lost", "Inference processes that ended unasked")
