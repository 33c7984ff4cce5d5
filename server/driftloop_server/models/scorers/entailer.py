"""Implements the Entailer Protocol on a natural-language inference cross-encoder."""

import asyncio

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.limits import require_within
from driftloop_server.core.protocols import Inference
from driftloop_server.models.scorers.provenance import ScorerProvenance
from driftloop_server.models.scorers.text_models import (
    halves,
    loading,
    torch_thread,
    weights_sha256,
)


class CrossEncoderEntailer:
    def __init__(self, name: str, device: str) -> None:
        with loading(f"the entailer {name} on {device}"):
            self._tokenizer = AutoTokenizer.from_pretrained(name)
            self._model, report = AutoModelForSequenceClassification.from_pretrained(
                name, output_loading_info=True
            )
            if missing := report["missing_keys"]:  # transformers would fill them in at random
                raise ValueError(f"it has no weights for {min(missing)}")
            self._model.to(device).eval()
        config = self._model.config
        labels = {label.lower(): index for index, label in config.id2label.items()}
        if not labels.keys() >= set(Inference._fields):
            raise ModelLoadError(f"{name} has no labels for entailment and contradiction")
        self._columns = [labels[label] for label in Inference._fields]
        self._max_tokens = min(self._tokenizer.model_max_length, config.max_position_embeddings)
        self.provenance = ScorerProvenance(weights_sha256(self._model), str(self._model.device))
        self._thread = torch_thread("entailer")

    async def infer(self, premise: str, hypothesis: str) -> Inference:
        for text in (premise, hypothesis):  # every part meets every part, which is quadratic
            require_within("entailment_bytes", len(text.encode()), "a text")
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self._infer, premise, hypothesis)

    def _infer(self, premise: str, hypothesis: str) -> Inference:
        """Judges whether the premise entails the hypothesis.

        A pair that is too long is split: some part of the premise must entail each part of the
        other.
        """
        pair = self._tokenizer(premise, hypothesis, return_tensors="pt", verbose=False)
        if pair.input_ids.shape[1] <= self._max_tokens:
            with torch.inference_mode():
                chances = (
                    self._model(**pair.to(self._model.device)).logits[0].float().softmax(dim=0)
                )
            return Inference(*chances[self._columns].tolist())
        if len(premise) > len(hypothesis):
            parts = [self._infer(half, hypothesis) for half in halves(premise)]
            entailment = max(part.entailment for part in parts)
        else:
            parts = [self._infer(premise, half) for half in halves(hypothesis)]
            entailment = min(part.entailment for part in parts)
        return Inference(entailment, max(part.contradiction for part in parts))
