"""Finds the functions of ggml that llama-cpp-python does not wrap."""

import ctypes
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import llama_cpp as llama
from llama_cpp._ctypes_extensions import load_shared_library


@cache
def symbol(name: str) -> tuple[str, ctypes.CDLL]:
    """Returns what a ctypes prototype takes to bind the function."""
    return name, next(library for library in _libraries() if hasattr(library, name))


def _libraries() -> Iterator[ctypes.CDLL]:
    # libllama leads to the ggml that it uses. In a wheel, libggml.so is a copy of that file, and
    # loading it would make a second ggml with a log and a list of devices of its own.
    libllama = llama.llama_cpp._lib
    yield libllama
    # Windows looks only in the library that is named, and has one file for each.
    for name in ("ggml-base", "ggml"):
        yield load_shared_library(name, Path(libllama._name).parent)


def call(name: str, result: Any, *arguments: object) -> Any:
    """Calls the function. Each argument is an instance of its ctypes type."""
    kinds: list[Any] = [type(argument) for argument in arguments]
    return ctypes.CFUNCTYPE(result, *kinds)(symbol(name))(*arguments)
