"""Parses Python safely on any thread. The server uses this too, and never `ast.parse` itself.

Python 3.11 keeps one depth counter for all threads while it builds a syntax tree. If a garbage
collection runs a finalizer just then, another thread can parse, and the first gets a SystemError.
With the collector paused no other thread can run in between, whoever's code it holds.
"""

import ast
import gc
import threading
from typing import Any

_collector = threading.Lock()


def parse(source: str, mode: str = "exec") -> Any:
    with _collector:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(source, mode=mode)  # noqa: TID251
        finally:
            if was_enabled:
                gc.enable()


def evaluate_literal(source: str | ast.expr) -> Any:
    """Does what `ast.literal_eval` does."""
    tree = parse(source.strip(), "eval") if isinstance(source, str) else source
    return ast.literal_eval(tree)  # noqa: TID251
