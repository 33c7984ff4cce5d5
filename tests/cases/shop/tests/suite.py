import pytest
from shop.prices import cheapest


def test_cheapest():
    assert cheapest([3, -5, 4], key=lambda n: n * n) == 3
    assert cheapest(["bb", "a"], len) == "a"
    with pytest.raises(ValueError, match="no items"):
        cheapest([], abs)
