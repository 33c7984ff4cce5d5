"""Defines the arms and the sizes of an experiment. The defaults are those of the published run."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from driftloop_server.core.errors import BadRequestError

HEAD_WIDTH = 16
_ARM = re.compile(r"(?P<share>[0-9]{1,3})|(?P<control>mismatched|scrambled)(-(?P<of>[0-9]{1,3}))?")


class Control(StrEnum):
    MISMATCHED = "mismatched"  # each text stands beside the program of another pair
    SCRAMBLED = "scrambled"  # the tokens of each program are shuffled


@dataclass(frozen=True)
class Arm:
    """An arm is one way to arrange the documents. `share` per cent of its pairs are code first."""

    name: str
    share: int
    control: Control | None = None


@dataclass(frozen=True, kw_only=True)
class CauseDesign:
    """A design holds every setting that the figures depend on."""

    arms: str = "0,5,50,95,100,mismatched"
    seeds: int = 6
    first_seed: int = 0
    tokens: int = 700_000
    layers: int = 2
    width: int = 64
    batch: int = 512
    learning_rate: float = 0.005
    functions: int = 2000
    tasks: int = 40

    def __post_init__(self) -> None:
        if self.width % HEAD_WIDTH:
            raise BadRequestError(f"--width must be a multiple of {HEAD_WIDTH}")
        if len(self.all_arms) < 2:
            raise BadRequestError("--arms needs two or more, such as 0,100")

    @property
    def steps(self) -> int:
        return math.ceil(self.tokens / self.batch)

    @property
    def training_bytes(self) -> int:
        """Estimates a worker's memory: torch, four floats a weight, a step, and the readouts."""
        weights = self.width * (10 * self.layers * self.width + 1300)
        step = self.batch * (40 * self.layers * self.width + 2600)
        return (600 << 20) + 4 * (
            4 * weights + step + 4 * self.functions * self.layers * self.width
        )

    @property
    def all_seeds(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)

    @cached_property
    def all_arms(self) -> list[Arm]:
        """Lists the controls and then the other arms, each by share. A repeat gets a number."""
        arms = []
        seen = Counter[str]()
        for word in self.arms.split(","):
            match = _ARM.fullmatch(word.strip())
            share = int(match["share"] or match["of"] or 50) if match else 0
            if not match or share > 100:
                raise BadRequestError(
                    f"{word[:40]!r} is no arm. Give a share from 0 to 100, `mismatched` or "
                    "`scrambled`, or one such as `mismatched-0`"
                )
            control = Control(match["control"]) if match["control"] else None
            name = f"{control}-{share}" if control else str(share)
            seen[name] += 1
            if seen[name] > 1:
                name += f"_{seen[name]}"
            arms.append(Arm(name, share, control))
        return sorted(arms, key=lambda arm: (not arm.control, arm.share))

    @property
    def compared(self) -> tuple[Arm, Arm]:
        """Returns the two arms that the verdict compares, which are the first and the last.

        Controls count only if there are fewer than two other arms.
        """
        plain = [arm for arm in self.all_arms if not arm.control]
        arms = plain if len(plain) > 1 else self.all_arms
        return arms[0], arms[-1]
