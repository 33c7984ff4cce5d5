"""Loads the model to tune, and tokenizes examples as llama.cpp will when the model is served."""

from typing import Any, NamedTuple

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast
from transformers.utils import logging

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.llama.chat_template import learn_turn
from driftloop_server.models.weights.source import LocalSource
from driftloop_server.training.tune.trainer import require_device

# A test compares the adapters of these types with peft's.
MODEL_TYPES = ("llama", "qwen2", "qwen3")


class Tokens(NamedTuple):
    prompt: list[int]
    reply: list[int]


class BaseModel:
    def __init__(self, spec: str, device: str = "cpu") -> None:
        self._place = LocalSource.parse(spec).place
        self._device = device
        require_device(device)
        if self._place.lower().endswith("gguf"):
            raise ModelLoadError(
                f"{self._place} is in GGUF, which cannot be trained. Name the model's safetensors"
            )
        self.config = self._load(AutoConfig)
        windowed = "sliding_attention" in getattr(self.config, "layer_types", ())
        if self.config.model_type not in MODEL_TYPES or windowed:
            raise ModelLoadError(
                f"{self._place} is a {self.config.model_type} model, and only these are tuned, "
                f"without sliding windows: {', '.join(MODEL_TYPES)}"
            )
        # A model's own class in transformers may drop splitting rules that its file states.
        self._tokenizer = self._load(AutoTokenizer)
        if not getattr(self._tokenizer.backend_tokenizer.model, "byte_fallback", False):
            self._tokenizer = self._load(PreTrainedTokenizerFast)
        turn = learn_turn(
            self._tokenizer.chat_template or "",
            bos=self._tokenizer.bos_token or "",
            eos=self._tokenizer.eos_token,
        )
        self._around = (turn.thinking or turn).before, (turn.thinking or turn).after

    def tokens(self, question: str, reply: str) -> Tokens:
        prompt = self._tokenizer(question.join(self._around)).input_ids
        if prompt[:2] == [self._tokenizer.bos_token_id] * 2:
            del prompt[0]
        written = self._tokenizer(reply, add_special_tokens=False).input_ids
        return Tokens(prompt, [*written, self._tokenizer.eos_token_id])

    def weights(self) -> Any:
        logging.disable_progress_bar()
        dtype = torch.float32 if self._device == "cpu" else torch.bfloat16
        options = {"dtype": dtype, "attn_implementation": "sdpa", "use_safetensors": True}
        return self._load(AutoModelForCausalLM, **options).to(self._device)

    def _load(self, kind: Any, **options: object) -> Any:
        try:
            return kind.from_pretrained(self._place, trust_remote_code=False, **options)
        except Exception as error:  # each library has its own way to meet a damaged file
            cause = str(error).partition("\n")[0]
            raise ModelLoadError(f"cannot load {self._place}: {cause}") from None
