"""Sends logs to standard error: as text on a terminal, and as JSON anywhere else."""

import logging
import sys
from typing import Any

import structlog


def configure_logs(level: str) -> None:
    """Sends logs through `logging`, which also gets library warnings and survives a full disk."""
    rendering: list[Any] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    stamps: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    handler.setFormatter(
        formatter(
            foreign_pre_chain=stamps, processors=[formatter.remove_processors_meta, *rendering]
        )
    )
    # Below a warning, HTTP libraries would log an endpoint's URL.
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    ours = logging.getLogger("driftloop_server")
    ours.setLevel(level.upper())
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter], logger_factory=lambda *_: ours
    )


def adopt_hub_logs() -> None:
    """Removes the handler that huggingface_hub adds on import, whose lines are not JSON."""
    logging.getLogger("huggingface_hub").handlers.clear()
