"""Copies each layer's output out of a pass, through llama.cpp's callback on the graph's nodes."""

import ctypes

import llama_cpp as llama
import numpy as np

from driftloop_server.core.errors import CannotProbeError
from driftloop_server.core.protocols import States
from driftloop_server.models.llama import ggml, native

_POINTER = ctypes.c_void_p
_SIZE = ctypes.c_size_t
_tensor_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, _POINTER)(ggml.symbol("ggml_get_name"))
_tensor_bytes = ctypes.PYFUNCTYPE(_SIZE, _POINTER)(ggml.symbol("ggml_nbytes"))
_copy = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, _SIZE, _SIZE)(
    ggml.symbol("ggml_backend_tensor_get")
)


class LayerWatcher:
    """Collects each layer's output. It ends a pass at the last layer, so the pass has no logits."""

    def __init__(self, weights: llama.llama_model_p) -> None:
        self.shape = llama.llama_model_n_layer(weights), llama.llama_model_n_embd(weights)
        self.callback = llama.ggml_backend_sched_eval_callback(self._on_node)
        self._architecture = native.metadata(weights, "general.architecture")
        self._layers = {f"l_out-{layer}".encode(): layer for layer in range(self.shape[0])}
        self._seen: dict[int, States] = {}

    def taken(self, rows: int) -> States:
        """Returns and forgets the last pass's hidden states, indexed by row, layer and width."""
        layers, width = self.shape
        seen = self._seen
        self._seen = {}
        if len(seen) != layers or any(states.size != rows * width for states in seen.values()):
            raise CannotProbeError(
                f"llama.cpp does not show each layer's hidden state for a {self._architecture} "
                "model. The probes `answer` and `matching` need only its logits"
            )
        return np.stack([seen[layer].reshape(rows, width) for layer in range(layers)], axis=1)

    def _on_node(self, tensor: int, is_asking: bool, _: object) -> bool:
        layer = self._layers.get(_tensor_name(tensor))
        # llama.cpp first asks whether we want a node, and then calls again with those that we do.
        if is_asking or layer is None:
            return layer is not None
        states = np.empty(_tensor_bytes(tensor) // 4, np.float32)
        self._seen[layer] = states
        _copy(tensor, states.ctypes.data, 0, states.nbytes)
        return layer < len(self._layers) - 1
