"""Reads a GGUF's metadata without loading its weights.

It asks ggml, because the gguf package takes seconds to read a vocabulary.
"""

import ctypes
from pathlib import Path
from typing import Any

from driftloop_server.models.files import list_parts
from driftloop_server.models.llama import ggml, native

_STRING, _ARRAY = 8, 9  # gguf_type
_INTEGERS: dict[int, Any] = {
    4: ctypes.c_uint32,
    5: ctypes.c_int32,
    7: ctypes.c_bool,
    10: ctypes.c_uint64,
}


class _ReadParams(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


class Header:
    """A header holds a model's integer settings. A file that cannot be read has none."""

    def __init__(self, path: Path) -> None:
        self.architecture = ""
        self.has_long_rope = False
        self.is_quantized = False
        self.vocabulary_size = 0
        self._integers: dict[str, list[int]] = {}
        for part in list_parts(path):
            name = ctypes.c_char_p(bytes(part))
            params = _ReadParams(True, None)
            if file := ctypes.c_void_p(_call("init_from_file", ctypes.c_void_p, name, params)):
                self._read(file)
                _call("free", None, file)

    @property
    def file_type(self) -> str:
        """Gives the type that the file states, such as Q4_K_M."""
        return native.name_file_type(max(self._integers.get("general.file_type", [-1])))

    def integers(self, key: str) -> list[int]:
        """Returns a setting of the architecture. Some have a value for each layer."""
        return self._integers.get(f"{self.architecture}.{key}", [])

    def integer(self, key: str) -> int:
        return max(self.integers(key), default=0)

    def _read(self, file: ctypes.c_void_p) -> None:
        tensor = ctypes.c_char_p(b"rope_factors_long.weight")
        self.has_long_rope |= _call("find_tensor", ctypes.c_int64, file, tensor) >= 0
        for number in range(_call("get_n_tensors", ctypes.c_int64, file)):
            kind = _call("get_tensor_type", ctypes.c_int, file, ctypes.c_int64(number))
            self.is_quantized |= ggml.call("ggml_is_quantized", ctypes.c_bool, ctypes.c_int(kind))
        for number in range(_call("get_n_kv", ctypes.c_int64, file)):
            entry = file, ctypes.c_int64(number)
            key = _call("get_key", ctypes.c_char_p, *entry).decode(errors="replace")
            kind = _call("get_kv_type", ctypes.c_int, *entry)
            count = 1
            getter = "get_val_data"
            if key == "general.architecture" and kind == _STRING:
                value = _call("get_val_str", ctypes.c_char_p, *entry)
                self.architecture = value.decode(errors="replace")
            elif key == "tokenizer.ggml.tokens" and kind == _ARRAY:
                self.vocabulary_size = _call("get_arr_n", ctypes.c_size_t, *entry)
            elif kind == _ARRAY and not key.startswith("tokenizer."):
                kind = _call("get_arr_type", ctypes.c_int, *entry)
                getter = "get_arr_data"
                count = _call("get_arr_n", ctypes.c_size_t, *entry)
            if kind in _INTEGERS and count:
                self._integers[key] = _call(getter, ctypes.POINTER(_INTEGERS[kind]), *entry)[:count]


def _call(name: str, result: Any, *arguments: object) -> Any:
    return ggml.call(f"gguf_{name}", result, *arguments)
