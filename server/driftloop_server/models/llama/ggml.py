"""Finds the functions of ggml that llama-cpp-python does not wrap."""

import ctypes
from pathlib import Path
from typing import Any

import llama_cpp as llama
from llama_cpp._ctypes_extensions import load_shared_library

# Windows looks for a function only in the library that is named, and not in those that it needs.
_FOLDER = Path(llama.llama_cpp._lib._name).parent
_LIBRARIES = [load_shared_library(name, _FOLDER) for name in ("ggml-base", "ggml")]


def symbol(name: str) -> tuple[str, ctypes.CDLL]:
    """Returns what a ctypes prototype takes to bind the function."""
    return name, next(library for library in _LIBRARIES if hasattr(library, name))


def call(name: str, result: Any, *arguments: object) -> Any:
    """Calls the function. Each argument is an instance of its ctypes type."""
    kinds: list[Any] = [type(argument) for argument in arguments]
    return ctypes.CFUNCTYPE(result, *kinds)(symbol(name))(*arguments)
