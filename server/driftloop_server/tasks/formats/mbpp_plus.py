"""Records what EvalPlus 0.3.1 knows about MBPP+ tasks that their file does not say."""

from collections.abc import Callable
from typing import Any

_Restore = Callable[[Any], Any]

# The task's text does not fix an order.
_IN_ANY_ORDER = "lambda got, wanted, *_: set(got) == set(wanted)"
# The reference returns a regular expression's match or None.
_AS_A_MATCH = (
    "lambda got, wanted, *_: "
    "(got if isinstance(got, bool) else got is not None) == (wanted is not None)"
)
# For these entry points, the source of a function says whether an answer is accepted. It gets the
# answer, the reference's answer and the arguments.
ORACLES = {
    **dict.fromkeys(["check_str", "text_match_three", "text_starta_endb"], _AS_A_MATCH),
    **dict.fromkeys(["Diff", "common_in_nested_lists", "extract_singly"], _IN_ANY_ORDER),
    **dict.fromkeys(["find_char_long", "find_dissimilar", "intersection_array"], _IN_ANY_ORDER),
    **dict.fromkeys(["larg_nnum", "similar_elements"], _IN_ANY_ORDER),
    # The texts of these can be read in a second way, which is accepted too.
    "are_equivalent": "lambda *_: True",
    "sum_div": "lambda got, wanted, *_: got in (wanted, 0)",
    "surface_Area": (
        "lambda got, wanted, side, height: "
        "got == wanted or got == round(side**2 + 2 * side * hypot(side / 2, height))"
    ),
    "digit_distance_nums": (
        "lambda got, wanted, a, b: got == wanted or got == sum("
        "abs(int(x) - int(y)) "
        "for x, y in zip(str(a).zfill(len(str(b))), str(b).zfill(len(str(a)))))"
    ),
}


def restored(task_id: str, arguments: list[Any]) -> list[Any]:
    """Restores the arguments' tuples, sets and complex numbers.

    JSON has none of these, so the file holds lists and strings in their place.
    """
    steps = _RESTORERS.get(task_id.removeprefix("Mbpp/"), (_same,))
    return [steps[min(place, len(steps) - 1)](value) for place, value in enumerate(arguments)]


def _same(value: Any) -> Any:
    return value


def _restore_as(container: _Restore, member: _Restore = _same) -> _Restore:
    return lambda value: container(map(member, value)) if isinstance(value, list) else value


def _tuples_throughout(value: Any) -> Any:
    return _restore_as(tuple, _tuples_throughout)(value)


_tuple = _restore_as(tuple)
# Task numbers, and a step for each argument. The last step serves any further arguments.
_GROUPS: dict[str, tuple[_Restore, ...]] = {
    "2 116 132 143 222 261 273 394 399 421 424 429 470 560 579 596 616 630 726 740 744 809": (
        _tuple,
    ),
    "250 307 405 446 617 720 763 808": (_tuple, _same),
    "106 750": (_same, _tuple),
    "63 64 70 94 120 237 272 299 400 409 417 438 473 614 780": (_restore_as(list, _tuple),),
    "75 413 444 753": (_restore_as(list, _tuple), _same),
    "259 278 401 445": (_restore_as(tuple, _tuple),),
    "580 615 791": (_tuples_throughout,),
    "115": (_restore_as(list, lambda members: set(members) if members else {}),),
    "722": (lambda table: {key: _tuple(row) for key, row in dict(table).items()}, _same),
    "124": (float, complex),
    "252": (complex,),
}
_RESTORERS = {number: steps for numbers, steps in _GROUPS.items() for number in numbers.split()}
