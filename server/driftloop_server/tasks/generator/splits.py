"""Divides generated functions by a hash of their behaviour, since two seeds give many alike."""

import hashlib
from enum import StrEnum

from driftloop_server.tasks.generator.function import GeneratedFunction
from driftloop_server.tasks.generator.inputs import fixed_inputs


class Split(StrEnum):
    TRAINING = "training"
    HELD_OUT = "held_out"
    PILOT = "pilot"


_TENTHS = [Split.PILOT] + [Split.HELD_OUT] * 2 + [Split.TRAINING] * 7


def assign_split(name: str) -> Split:
    return _TENTHS[int.from_bytes(hashlib.sha256(name.encode()).digest()) % len(_TENTHS)]


def name_behaviour(function: GeneratedFunction) -> str:
    """Returns a digest of the function's results, so that two ways to do one thing share it."""
    results = [function.result(each) for each in fixed_inputs(function.takes)]
    return hashlib.sha256(repr((function.takes, results)).encode()).hexdigest()
