"""Guesses how a reply goes on, from what followed the same tokens in recent prompts and replies.

A chain's reply is often close to its reply one cycle earlier. The model checks every guess, so a
wrong one costs time and changes nothing.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_ORDERS = (32, 16, 8, 4, 2, 1)  # how many tokens a match spans
_ENTRIES = 1 << 18
_MOST_VOTES = 4
_LEARNING_RATE = 0.02
_LEAST_CHANCE = 0.01


class Guess(NamedTuple):
    """A guess is a token, with the chance that it and the guesses before it are all right."""

    chance: float
    token: int


class Drafter:
    """This keeps one follower for each run of tokens, with votes for how often it came next."""

    def __init__(self) -> None:
        # Direct-mapped, so its size is fixed and new entries push out old ones.
        self._keys = array("q", [0]) * _ENTRIES
        self._followers = array("i", [0]) * _ENTRIES
        self._votes = array("b", [0]) * _ENTRIES
        self._hit_rates = defaultdict[tuple[int, int], float](lambda: 0.5)  # by order and votes

    def read(self, tokens: Sequence[int], start: int = 0) -> None:
        """Remembers what each token from `start` on came after."""
        keys = self._keys
        followers = self._followers
        votes = self._votes
        for at in range(max(start, 1), len(tokens)):
            for order in _ORDERS:
                key = hash((order, *tokens[max(0, at - order) : at]))
                entry = key % _ENTRIES
                if keys[entry] != key:
                    keys[entry] = key
                    followers[entry] = tokens[at]
                    votes[entry] = 1
                elif followers[entry] == tokens[at]:
                    votes[entry] = min(votes[entry] + 1, _MOST_VOTES)
                elif votes[entry] > 1:
                    votes[entry] -= 1
                else:
                    followers[entry] = tokens[at]
                    votes[entry] = 0

    def learn(self, tokens: Sequence[int]) -> None:
        """Remembers the last token, which the model just chose, and updates the hit rates."""
        if match := self._longest_match(tokens[-_ORDERS[0] - 1 : -1]):
            kind, guess = match
            hit = 1 if guess == tokens[-1] else 0
            self._hit_rates[kind] += _LEARNING_RATE * (hit - self._hit_rates[kind])
        self.read(tokens, len(tokens) - 1)

    def guesses(self, tokens: Sequence[int], most: int) -> Iterator[Guess]:
        recent = list(tokens[-_ORDERS[0] :])
        chance = 1.0
        for _ in range(most):
            if not (match := self._longest_match(recent)):
                return
            kind, token = match
            chance *= self._hit_rates[kind]
            if chance < _LEAST_CHANCE:
                return
            recent.append(token)
            yield Guess(chance, token)

    def _longest_match(self, tokens: Sequence[int]) -> tuple[tuple[int, int], int] | None:
        for order in _ORDERS:
            key = hash((order, *tokens[-order:]))
            entry = key % _ENTRIES
            if self._keys[entry] == key:
                return (order, self._votes[entry]), self._followers[entry]
        return None
