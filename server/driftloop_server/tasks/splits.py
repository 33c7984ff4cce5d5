"""Divides generated tasks by a hash, since two seeds give many of the same tasks."""

import hashlib
from enum import StrEnum


class Split(StrEnum):
    TRAINING = "training"
    HELD_OUT = "held_out"
    PILOT = "pilot"


_TENTHS = [Split.PILOT] + [Split.HELD_OUT] * 2 + [Split.TRAINING] * 7


def assign_split(composition: str) -> Split:
    return _TENTHS[int.from_bytes(hashlib.sha256(composition.encode()).digest()) % len(_TENTHS)]
