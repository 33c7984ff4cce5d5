"""Guesses how a reply goes on, from what followed the same tokens in recent prompts and replies.

A chain's reply is often close to its reply one cycle earlier. The model checks every guess, so a
wrong one costs time and changes nothing.
"""

from array import array
from collections.abc import Sequence

_ORDERS = (32, 16, 8, 4, 2, 1)  # how many tokens a match spans
_ENTRIES = 1 << 18
_LEARNING_RATE = 0.01


class Drafter:
    def __init__(self) -> None:
        # Direct-mapped, so its size is fixed and new entries push out old ones.
        self._keys, self._followers = array("q", [0]) * _ENTRIES, array("i", [0]) * _ENTRIES
        self._hit_rates = dict.fromkeys(_ORDERS, 0.5)

    def read(self, tokens: Sequence[int], start: int = 0) -> None:
        """Remembers what each token from `start` on came after."""
        for at in range(max(start, 1), len(tokens)):
            for order in _ORDERS:
                key = hash(tuple(tokens[max(0, at - order) : at]))
                self._keys[key % _ENTRIES], self._followers[key % _ENTRIES] = key, tokens[at]

    def learn(self, tokens: Sequence[int]) -> None:
        """Remembers the last token, which the model just chose, and updates the hit rates."""
        if match := self._longest_match(tokens[-_ORDERS[0] - 1 : -1]):
            order, guess = match
            hit = guess == tokens[-1]
            self._hit_rates[order] += _LEARNING_RATE * (hit - self._hit_rates[order])
        self.read(tokens, len(tokens) - 1)

    def draft(self, tokens: Sequence[int], most: int, least_chance: float) -> list[int]:
        """Guesses tokens while the chance that all are right is at least `least_chance`."""
        recent, draft, chance = tokens[-_ORDERS[0] :], list[int](), 1.0
        while len(draft) < most and (match := self._longest_match([*recent, *draft])):
            order, guess = match
            if (chance := chance * self._hit_rates[order]) < least_chance:
                break
            draft.append(guess)
        return draft

    def _longest_match(self, tokens: Sequence[int]) -> tuple[int, int] | None:
        for order in _ORDERS:
            if self._keys[(key := hash(tuple(tokens[-order:]))) % _ENTRIES] == key:
                return order, self._followers[key % _ENTRIES]
        return None
