import functools
import time
import uuid
import warnings
from dataclasses import dataclass
from enum import Enum


class ShelfFullError(Exception):
    """There is no room."""


class UnknownCrateError(Exception):
    """No such crate is here."""


class Size(Enum):
    SMALL = 1
    LARGE = 3


@functools.total_ordering
@dataclass(frozen=True)
class Crate:
    """A crate of one kind of goods."""

    label: str
    weight: int
    size: Size = Size.SMALL

    def __lt__(self, other: "Crate") -> bool:
        return self.weight * self.size.value < other.weight * other.size.value

    def __hash__(self):
        return hash((self.label, self.weight))

    def heavier(self, by: int) -> "Crate":
        """Returns a crate like this one that weighs so much more."""
        return Crate(self.label, self.weight + by, self.size)

    @classmethod
    def parse(cls, text: str) -> "Crate":
        """Reads a label and a weight, with a colon between them.

        >>> Crate.parse("nails:12").weight
        12
        >>> Crate.parse("tin cans:4")
        Crate(label='tin cans', weight=4, size=<Size.SMALL: 1>)
        """
        label, _, weight = text.partition(":")
        return cls(label, int(weight))


def _room_for(crate):
    """Counts the places that a crate takes."""
    return abs(crate.size.value)


class Shelf:
    """A shelf holds crates in the order of their arrival."""

    def __init__(self, places: int):
        self.__crates = []
        self._places = places
        self._sums = {}
        self.id = uuid.uuid4().hex
        self.built = time.time()

    def put(self, crate: Crate) -> bool:
        """Adds the crate, or raises if it does not fit."""
        if _room_for(crate) > self.free:
            raise ShelfFullError(crate.label)
        self.__crates.append(crate)
        return True

    store = put

    @property
    def free(self):
        """The places that no crate takes."""
        return self._places - sum(map(_room_for, self.__crates))

    @free.setter
    def free(self, value: int):
        self._places += value - self.free

    def max(self):
        weights = tuple(crate.weight for crate in self.__crates)
        if weights not in self._sums:
            self._sums[weights] = max(weights, default=0)
        return self._sums[weights]

    def __len__(self):
        return len(self.__crates)

    def add(self, crate: Crate):
        warnings.warn("use put", DeprecationWarning, stacklevel=2)
        return self.put(crate)

    def inspect(self):
        raise NotImplementedError

    def send(self, carrier: "Carrier"):  # noqa: F821
        return carrier.take(self.__crates)


class ColdShelf(Shelf):
    def put(self, crate: Crate) -> bool:
        """Takes only crates of less than 20, and says whether it took this one."""
        return crate.weight < 20 and super().put(crate)


class Ticket:
    def __init__(self, clock, lasts):
        self._clock = clock
        self._ends = clock() + lasts
        self._uses = []

    def use(self, gate):
        if self._clock() >= self._ends:
            return False
        self._uses.append(gate)
        return True

    def gates(self):
        return sorted(set(self._uses))


def heaviest(crates: list[Crate]) -> Crate | None:
    """Returns the first of the heaviest crates, or None."""
    return max(crates, key=lambda crate: crate.weight, default=None)
