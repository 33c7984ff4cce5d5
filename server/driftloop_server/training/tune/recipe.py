"""Defines how an adapter is trained. The defaults are those of the RTCE paper."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Recipe:
    rank: int = 8
    epochs: int = 3
    batch: int = 32
    learning_rate: float = 1e-4
    seed: int = 0
