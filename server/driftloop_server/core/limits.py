"""Sets the largest inputs accepted. GetInfo and docs/service.md list them by the same names."""

import math

from driftloop_server.core.errors import LimitError

LIMITS = {
    "request_bytes": 128 << 20,
    "unpacked_file_bytes": 256 << 20,
    "run_file_mebibytes": 64 << 10,
    "task_bytes": 3 << 20,
    "program_bytes": 256 << 10,
    "text_bytes": 256 << 10,
    "entailment_bytes": 16 << 10,
    "template_bytes": 64 << 10,
    "prompt_bytes": 1 << 20,
    "name_bytes": 256,
    "nesting": 200,
    "max_tokens": 262_144,
    "integer_digits": 100_000,
    "tasks": 10_000,
    "tests_per_task": 2_500,
    "solutions": 500_000,
    "cycles": 1_000,
    "repeats": 1_000,
    "samples": 1_000,
    "chains": 200_000,
    "input_characters": 10_000,
    "items": 40_000,
    "rounds": 1_000,
    "attempts": 1_000_000,
    "probe_items": 1_000,
    "compared_runs": 16,
    "source_files": 5_000,
    "source_file_bytes": 2 << 20,
}


def require_within(name: str, amount: int, subject: str) -> None:
    if amount > LIMITS[name]:
        raise past_the_limit(name, subject)


def past_the_limit(name: str, subject: str) -> LimitError:
    return LimitError(f"{subject} is past the limit of {LIMITS[name]:,} ({name})")


def require_run_file_within(size: int, subject: str) -> None:
    """Takes the size in bytes. The limit is in mebibytes because GetInfo gives limits 32 bits."""
    require_within("run_file_mebibytes", math.ceil(size / 2**20), subject)
