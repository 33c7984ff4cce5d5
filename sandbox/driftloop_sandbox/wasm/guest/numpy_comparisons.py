"""Compares numbers as `numpy.allclose` does, for the test scripts of HumanEval+ and MBPP+."""

import cmath
from typing import Any


def allclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    shapes = _shape(a), _shape(b)
    if any(m != n and 1 not in (m, n) for m, n in zip(*map(reversed, shapes), strict=False)):
        raise ValueError(f"operands could not be broadcast together with shapes {shapes}")

    def close(x: Any, y: Any, x_depth: int, y_depth: int) -> bool:
        if not (depth := max(x_depth, y_depth)):
            if cmath.isfinite(y):
                return bool(abs(x - y) <= atol + rtol * abs(y))
            return bool(x == y) or (equal_nan and cmath.isnan(x) and cmath.isnan(y))
        xs = list(x) if x_depth == depth else [x]
        ys = list(y) if y_depth == depth else [y]
        # NumPy stretches an axis of length 1 to the other's length.
        if len(xs) == 1:
            xs *= len(ys)
        elif len(ys) == 1:
            ys *= len(xs)
        depths = min(x_depth, depth - 1), min(y_depth, depth - 1)
        return all(close(*pair, *depths) for pair in zip(xs, ys, strict=True))

    return close(a, b, *map(len, shapes))


def _shape(value: Any) -> tuple[int, ...]:
    if not isinstance(value, list | tuple | range):
        if not isinstance(value, int | float | complex):
            raise TypeError(f"a {type(value).__name__} cannot be compared as a number")
        return ()
    if len(inner := set(map(_shape, value))) > 1:
        raise ValueError("the sequences are of unequal lengths")
    return (len(value), *next(iter(inner), ()))


# No value here is an array, so `isinstance` is rightly false for these types.
NAMES = {"allclose": allclose} | {
    name: type(name, (), {}) for name in ("ndarray", "float32", "float64")
}
