"""Replaces the clock with one whose readings cannot be looked at.

This runs in the sandbox, before a user's code. A reading can be stored, passed on and added to, but
whatever would tell its value ends the process. So a test that finishes has the same result at any
time, which no number of runs under other dates could show.
"""

import datetime
import gc
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

EXIT_CODE = 71
# These read the clock for their own ends, which a caller does not see.
_TIMEKEEPERS = {"driftloop_sandbox", "logging", "asyncio", "selectors", "threading"}
_COUNTERS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
# These read the clock unless they are given a time, in this place.
_CONVERTERS = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}
_LOOKS = (
    "bool eq ne lt le gt ge hash int float index round trunc floor ceil str repr format iter len "
    "getitem contains truediv rtruediv floordiv rfloordiv mod rmod divmod rdivmod pow rpow neg abs"
)
_LONG = datetime.timedelta(days=400, hours=7, minutes=11, seconds=13)


def _look(*_: object, **__: object) -> NoReturn:
    os._exit(EXIT_CODE)  # the code could catch an exception


class _Hidden:
    """This is a reading of the clock, or a value that was computed from one.

    Two readings are `span` apart. The real clock makes that short, so a function that only times
    itself gives the same results under both.
    """

    def __init__(self, span: object = None) -> None:
        self._span = span

    def __getattr__(self, name: str) -> "_Hidden":
        return _Hidden()

    def __call__(self, *given: object, **named: object) -> "_Hidden":
        if given or named:  # `replace(day=31)` raises in some months
            _look()
        return _Hidden()

    def __add__(self, other: object) -> "_Hidden":
        return _Hidden()

    __radd__ = __rsub__ = __mul__ = __rmul__ = __add__

    def __sub__(self, other: Any) -> object:
        if self._span and type(other) is _Hidden and other._span:
            return self._span
        return _Hidden()

    __class__ = property(_look)  # `isinstance` asks for it


def _hiding(real: Callable[..., Any], span: object, place: int | None = None) -> Callable[..., Any]:
    def read(*given: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        has_a_time = place is not None and len(given) > place and given[place] is not None
        return real(*given) if has_a_time or caller in _TIMEKEEPERS else _Hidden(span)

    return read


def _read_calendar(*_: object, **__: object) -> _Hidden:
    return _Hidden(_LONG)


def hide_the_clock() -> None:
    for name in _LOOKS.split():
        setattr(_Hidden, f"__{name}__", _look)
    seconds = _LONG.total_seconds()
    for counter in _COUNTERS:
        for name, span in ((counter, seconds), (f"{counter}_ns", int(seconds * 1e9))):
            if hasattr(time, name):
                setattr(time, name, _hiding(getattr(time, name), span))
    for name, place in _CONVERTERS.items():
        setattr(time, name, _hiding(getattr(time, name), None, place))
    os.times = _hiding(os.times, None)
    # These classes refuse `setattr`, and a subclass in their place would fail `type(x) is date`.
    for kind, name in (
        (datetime.date, "today"),
        (datetime.datetime, "now"),
        (datetime.datetime, "utcnow"),
    ):
        [members] = gc.get_referents(vars(kind))
        members[name] = staticmethod(_read_calendar)
    sys._clear_type_cache()
