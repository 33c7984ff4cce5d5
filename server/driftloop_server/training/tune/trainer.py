"""Takes AdamW's steps on a cosine schedule, with a checkpoint to resume from."""

import hashlib
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from transformers import get_cosine_schedule_with_warmup

from driftloop_server.core.errors import BadRequestError, ModelLoadError

_CHECKPOINT_SECONDS = 60


def require_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise ModelLoadError(f"torch cannot use {device}: {cause}") from None


class Trainer(ABC):
    """Trains whatever in a model is not frozen. `losses` has the loss of each step so far.

    `job` is any JSON that tells this work from another's, whose checkpoint is refused.
    """

    _WEIGHTS = "weights"
    _REMEDY = "Delete it"

    def __init__(
        self, model: Any, *, steps: int, learning_rate: float, job: object, checkpoint: Path
    ) -> None:
        self.model = model
        self.steps = steps
        self.losses: list[float] = []
        self._job = hashlib.sha256(json.dumps(job).encode()).hexdigest()
        self._checkpoint = checkpoint
        self._trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._optimizer = torch.optim.AdamW(self._trained, learning_rate, weight_decay=0)
        self._schedule = get_cosine_schedule_with_warmup(self._optimizer, steps // 10, steps)
        if checkpoint.exists():
            self._resume()

    def run(self) -> Iterator[float]:
        """Yields the loss of each remaining step."""
        saved = time.monotonic()
        for step in range(len(self.losses), self.steps):
            self.losses.append(self._step(step))
            if len(self.losses) == self.steps or time.monotonic() - saved > _CHECKPOINT_SECONDS:
                self.save()
                saved = time.monotonic()
            yield self.losses[-1]

    def save(self) -> None:
        state = {
            "job": self._job,
            "losses": self.losses,
            self._WEIGHTS: self._weights(),
            "optimizer": self._optimizer.state_dict(),
            "schedule": self._schedule.state_dict(),
        }
        partial = self._checkpoint.with_suffix(".partial")
        with partial.open("wb") as file:
            torch.save(state, file)
        partial.replace(self._checkpoint)

    @abstractmethod
    def _parts_of_loss(self, step: int) -> Iterator[Any]:
        """Yields a tensor for each pass of the step. Their sum is the step's loss."""

    def _weights(self) -> Any:
        return self.model.state_dict()

    def _restore(self, weights: Any) -> None:
        self.model.load_state_dict(weights)

    def _step(self, step: int) -> float:
        total = 0.0
        for loss in self._parts_of_loss(step):
            loss.backward()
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
                f"{self._REMEDY}"
            )
        self._restore(state[self._WEIGHTS])
        self._optimizer.load_state_dict(state["optimizer"])
        self._schedule.load_state_dict(state["schedule"])
        self.losses = state["losses"]
