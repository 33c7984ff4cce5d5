"""Trains LoRA on every linear module of the layers."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from random import Random
from typing import Any

import peft
import torch

from driftloop_server.training.tune.base_model import Tokens
from driftloop_server.training.tune.packing import packed_losses
from driftloop_server.training.tune.recipe import Recipe
from driftloop_server.training.tune.trainer import Trainer


class Training(Trainer):
    """Trains one adapter. A step's loss is the mean over the tokens of its replies."""

    _WEIGHTS = "adapter"
    _REMEDY = "Name another folder, or add --force"

    def __init__(
        self, weights: Any, examples: Sequence[Tokens], recipe: Recipe, checkpoint: Path
    ) -> None:
        job = [weights.name_or_path, astuple(recipe), examples]
        self._batches = list(_batches(examples, recipe))
        torch.manual_seed(recipe.seed)
        lora = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=recipe.rank,
            lora_alpha=2 * recipe.rank,
            target_modules="all-linear",
        )
        super().__init__(
            peft.get_peft_model(weights, lora),
            steps=len(self._batches),
            learning_rate=recipe.learning_rate,
            job=job,
            checkpoint=checkpoint,
        )

    def _parts_of_loss(self, step: int) -> Iterator[Any]:
        count = sum(len(example.reply) for example in self._batches[step])
        return (summed / count for summed in packed_losses(self.model, self._batches[step]))

    def _weights(self) -> Any:
        return peft.get_peft_model_state_dict(self.model, save_embedding_layers=False)

    def _restore(self, weights: Any) -> None:
        peft.set_peft_model_state_dict(self.model, weights)


def _batches(examples: Sequence[Tokens], recipe: Recipe) -> Iterator[Sequence[Tokens]]:
    random = Random(recipe.seed)
    for _ in range(recipe.epochs):
        order = random.sample(examples, len(examples))
        yield from (order[at : at + recipe.batch] for at in range(0, len(order), recipe.batch))
