"""Writes a trained adapter as GGUF, for llama.cpp."""

from pathlib import Path
from typing import Any

import gguf
import peft

from driftloop_server.models.weights.trained import interleaved


def write_adapter(model: Any, path: Path) -> None:
    config = model.config
    kind = model.config.model_type
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[kind.upper()], config.num_hidden_layers)
    partial = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, kind)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, model.active_peft_config.lora_alpha)
    for key, tensor in peft.get_peft_model_state_dict(model, save_embedding_layers=False).items():
        module, matrix, _ = key.removeprefix("base_model.model.").rsplit(".", 2)
        if kind == "llama" and matrix == "lora_B" and module.endswith(("q_proj", "k_proj")):
            tensor = interleaved(tensor, config.head_dim)
        name = f"{names.get_name(module)}.weight.{matrix.lower()}"
        writer.add_tensor(name, tensor.float().cpu().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(path)
