"""Trains LoRA on every linear module of the layers, with a checkpoint to resume from."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from random import Random
from typing import Any

import peft
import torch
from transformers import get_cosine_schedule_with_warmup

from driftloop_server.core.errors import BadRequestError
from driftloop_server.tuning.base_model import Tokens
from driftloop_server.tuning.packing import packed_losses
from driftloop_server.tuning.recipe import Recipe

_CHECKPOINT_SECONDS = 60


class Training:
    """Trains one adapter. `losses` has the mean loss of a reply's token in each step so far."""

    def __init__(
        self, weights: Any, examples: Sequence[Tokens], recipe: Recipe, checkpoint: Path
    ) -> None:
        job = [weights.name_or_path, astuple(recipe), examples]
        self._job = hashlib.sha256(json.dumps(job).encode()).hexdigest()
        self._batches, self._checkpoint = list(_batches(examples, recipe)), checkpoint
        self.steps, self.losses = len(self._batches), list[float]()
        torch.manual_seed(recipe.seed)
        lora = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=recipe.rank,
            lora_alpha=2 * recipe.rank,
            target_modules="all-linear",
        )
        self.model = peft.get_peft_model(weights, lora)
        self._trained = [
            parameter for parameter in self.model.parameters() if parameter.requires_grad
        ]
        self._optimizer = torch.optim.AdamW(self._trained, recipe.learning_rate, weight_decay=0)
        self._schedule = get_cosine_schedule_with_warmup(
            self._optimizer, self.steps // 10, self.steps
        )
        if checkpoint.exists():
            self._resume()

    def run(self) -> Iterator[float]:
        """Yields the loss of each remaining step."""
        saved = time.monotonic()
        for batch in self._batches[len(self.losses) :]:
            self.losses.append(self._step(batch))
            if len(self.losses) == self.steps or time.monotonic() - saved > _CHECKPOINT_SECONDS:
                self.save()
                saved = time.monotonic()
            yield self.losses[-1]

    def save(self) -> None:
        state = {
            "job": self._job,
            "losses": self.losses,
            "adapter": peft.get_peft_model_state_dict(self.model, save_embedding_layers=False),
            "optimizer": self._optimizer.state_dict(),
            "schedule": self._schedule.state_dict(),
        }
        with (partial := self._checkpoint.with_suffix(".partial")).open("wb") as file:
            torch.save(state, file)
        partial.replace(self._checkpoint)

    def _step(self, batch: Sequence[Tokens]) -> float:
        total, count = 0.0, sum(len(example.reply) for example in batch)
        for summed in packed_losses(self.model, batch):
            (loss := summed / count).backward()
            total += loss.item()
        if not torch.nn.utils.clip_grad_norm_(self._trained, 1.0).isfinite():
            raise BadRequestError("the training diverged. Lower --learning-rate")
        self._optimizer.step()
        self._schedule.step()
        self._optimizer.zero_grad()
        return total

    def _resume(self) -> None:
        try:
            state = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
            is_ours = state["job"] == self._job
        except Exception:  # torch has many ways to meet a damaged file
            is_ours = False
        if not is_ours:
            raise BadRequestError(
                f"{self._checkpoint} is damaged, or from another model, set or recipe. "
                "Name another folder, or add --force"
            )
        peft.set_peft_model_state_dict(self.model, state["adapter"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._schedule.load_state_dict(state["schedule"])
        self.losses = state["losses"]


def _batches(examples: Sequence[Tokens], recipe: Recipe) -> Iterator[Sequence[Tokens]]:
    random = Random(recipe.seed)
    for _ in range(recipe.epochs):
        order = random.sample(examples, len(examples))
        yield from (order[at : at + recipe.batch] for at in range(0, len(order), recipe.batch))
