"""Reads and replaces layers' outputs in a pass, through llama.cpp's callback on graph nodes."""

import ctypes
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence

import llama_cpp as llama
import numpy as np

from driftloop_server.core.errors import CannotProbeError
from driftloop_server.core.protocols import States
from driftloop_server.models.llama import ggml, native
from driftloop_server.models.llama.context import ContextSetup

_POINTER = ctypes.c_void_p
_SIZE = ctypes.c_size_t
_tensor_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, _POINTER)(ggml.symbol("ggml_get_name"))
_tensor_bytes = ctypes.PYFUNCTYPE(_SIZE, _POINTER)(ggml.symbol("ggml_nbytes"))
_Copy = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, _SIZE, _SIZE)
_copy_out = _Copy(ggml.symbol("ggml_backend_tensor_get"))
_copy_in = _Copy(ggml.symbol("ggml_backend_tensor_set"))


class _LayerCallback(ABC):
    """Is shown the outputs of some layers, which are counted from 1. The default is all."""

    def __init__(self, setup: ContextSetup, layers: Sequence[int] = ()) -> None:
        self._setup = setup
        self._layers = layers or range(1, llama.llama_model_n_layer(setup.weights) + 1)
        self._by_name = {f"l_out-{layer - 1}".encode(): layer for layer in self._layers}
        self._width = llama.llama_model_n_embd(setup.weights)
        self._row_bytes = self._width * np.float32().itemsize
        self._bytes_shown = Counter[int]()
        self.callback = llama.ggml_backend_sched_eval_callback(self._on_node)

    def end_pass(self, rows: int) -> None:
        """Raises CannotProbeError unless each layer showed one state for each row."""
        expected = self._setup.kernels.padded(rows) * self._row_bytes
        shown, self._bytes_shown = self._bytes_shown, Counter()
        if any(shown[layer] != expected for layer in self._layers):
            architecture = native.metadata(self._setup.weights, "general.architecture")
            raise CannotProbeError(
                f"llama.cpp does not show each layer's hidden state for a {architecture} "
                "model. The probes `answer` and `matching` need only its logits"
            )

    @abstractmethod
    def _on_output(self, tensor: int, layer: int, rows: range) -> bool:
        """Handles a layer's output for those rows of the pass, and says whether to go on."""

    def _on_node(self, tensor: int, is_asking: bool, _: object) -> bool:
        layer = self._by_name.get(_tensor_name(tensor))
        # llama.cpp first asks whether we want a node, and then calls again with those that we do.
        if is_asking or layer is None:
            return layer is not None
        # It may split a recurrent model's pass, and then shows a layer once for each part.
        first = self._bytes_shown[layer] // self._row_bytes
        self._bytes_shown[layer] += (size := _tensor_bytes(tensor))
        return self._on_output(tensor, layer, range(first, first + size // self._row_bytes))


class LayerWatcher(_LayerCallback):
    """Collects the layers' outputs. It ends a pass at the last, so the pass has no logits."""

    def __init__(self, setup: ContextSetup, layers: Sequence[int] = ()) -> None:
        super().__init__(setup, layers)
        self.shape = len(self._layers), self._width
        self._seen: dict[int, list[States]] = {}

    def taken(self, rows: int) -> States:
        """Returns and forgets the last pass's hidden states, indexed by row, layer and width."""
        seen, self._seen = self._seen, {}
        self.end_pass(rows)
        return np.stack([np.concatenate(seen[layer])[:rows] for layer in self._layers], axis=1)

    def _on_output(self, tensor: int, layer: int, rows: range) -> bool:
        states = np.empty((len(rows), self._width), np.float32)
        _copy_out(tensor, states.ctypes.data, 0, states.nbytes)
        self._seen.setdefault(layer, []).append(states)
        return layer < max(self._layers)


class LayerWriter(_LayerCallback):
    """Replaces single rows of the layers' outputs, before the next layer reads them."""

    def __init__(self, setup: ContextSetup, layers: Sequence[int]) -> None:
        super().__init__(setup, layers)
        self._states: Mapping[tuple[int, int], States] = {}

    def begin_pass(self, states: Mapping[tuple[int, int], States]) -> None:
        """Takes the states to write, by layer and by row of the pass."""
        self._states = states

    def _on_output(self, tensor: int, layer: int, rows: range) -> bool:
        for place, row in enumerate(rows):
            if (state := self._states.get((layer, row))) is not None:
                _copy_in(tensor, state.ctypes.data, place * self._row_bytes, self._row_bytes)
        return True
