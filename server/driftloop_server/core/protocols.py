"""Defines the Protocols through which steps are scored: Encoder, Entailer and Sandbox."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from driftloop_sandbox import Call, Result, Script

Vector = NDArray[np.float64]
States = NDArray[np.float32]


class Encoder(Protocol):
    async def embed(self, text: str) -> Vector:
        """Returns a unit vector for the whole text, however long it is."""


class Inference(NamedTuple):
    """An inference has the probabilities that a premise entails, and contradicts, a hypothesis."""

    entailment: float
    contradiction: float


class Entailer(Protocol):
    async def infer(self, premise: str, hypothesis: str) -> Inference:
        """Judges the whole hypothesis by the whole premise."""


class Sandbox(Protocol):
    @property
    def cpu_seconds(self) -> float:
        """Gives the CPU time that a test is allowed unless it names its own."""

    async def run(
        self, code: str, entry_point: str, tests: Sequence[Call | Script], language: str = "python"
    ) -> list[Result]:
        """Runs the program on a Language's `runtime`, and returns each test's result, in order."""

    async def run_file(
        self, source: str, language: str, standard: str, cpu_seconds: float
    ) -> Result:
        """Runs a whole file as the plain tools do. It passes by ending without an error."""
