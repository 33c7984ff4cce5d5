import functools
import random

from . import rules
from .rules import scale as scaled

__all__ = ["Money", "gross", "instalments"]


def _checked(function):
    @functools.wraps(function)
    def checking(amount, *rest):
        return function(abs(amount), *rest)

    return checking


@_checked
def gross(amount, kind):
    """Adds the tax for that kind of goods to a net amount.

    >>> gross(200, "food")
    210
    >>> gross(1, "air")
    Traceback (most recent call last):
    KeyError: 'air'
    """
    scale = rules.RATES[kind]
    return scaled(amount, scale)


with_tax = gross


def instalments(first, step):
    """Yields for ever payments that grow by a step.

    >>> payments = instalments(10, 5)
    >>> next(payments)
    10
    >>> list(itertools.islice(payments, 2))
    [15, 20]
    """
    while True:
        yield first
        first += step


def cheapest(items, key):
    """Returns the item with the least key, or raises ValueError if there is none."""
    if not items:
        raise ValueError("no items")
    return min(items, key=key)


def _discount(amount, percent):
    return amount - amount * percent // 100


def discount(amount: int, percent: int) -> int:
    """Takes a percentage off an amount, and rounds in the shop's favour."""
    return _discount(amount, percent)


def drop_free(prices: list[int]) -> None:
    """Removes from the list each price that is not above 0."""
    prices[:] = [price for price in prices if price > 0]


def lucky(amount: int) -> int:
    """Takes a random amount off."""
    return amount - random.randrange(1000)


def undocumented(amount: int):
    return amount


class Money:
    UNIT = 100

    @staticmethod
    def split(cents):
        """Splits cents into whole units and the rest.

        >>> Money.split(250)
        (2, 50)
        """
        return divmod(cents, Money.UNIT)
