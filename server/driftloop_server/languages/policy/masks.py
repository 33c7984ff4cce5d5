"""Chooses the neutral names that hide functions and variables."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Protocol

_HELPER_MASK = re.compile(r"helper_\d+")


class FunctionNames(Protocol):
    """These are the functions of a program."""

    @property
    def taken(self) -> Collection[str]:
        """Gives every name in the program."""

    @property
    def renamable(self) -> Sequence[str]:
        """Gives the global functions whose names cannot affect behaviour, in order."""

    def rename_functions(self, masks: Mapping[str, str], mask_inner: Callable[[str], str]) -> str:
        """Returns the code without comments, and with the global names replaced by `masks`.

        It calls `mask_inner` once for each function that is defined inside another.
        """


class VariableNames(Protocol):
    """These are the variables of a program."""

    @property
    def variables(self) -> Sequence[str]:
        """Gives those that can be renamed, in order, but the entry point's parameters first."""

    @property
    def other_names(self) -> Collection[str]: ...

    def rename_variables(self, masks: Mapping[str, str]) -> str: ...


def choose_function_masks(
    names: FunctionNames, entry_point: str, keep: Collection[str] = ()
) -> dict[str, str]:
    """Maps the entry point to `func`, and other global functions to `helper_1` and so on."""
    mask = "func"
    while mask != entry_point and mask in names.taken:
        mask += "_"
    masks = {name: name for name in keep} | {entry_point: mask}
    return _Helpers(names, masks).masks


def mask_functions(names: FunctionNames, masks: Mapping[str, str]) -> str:
    """Returns the code without comments. Functions that `masks` does not name become helpers."""
    helpers = _Helpers(names, masks)
    return names.rename_functions(helpers.masks, helpers.mask)


def choose_variable_masks(names: VariableNames, keep: Collection[str] = ()) -> dict[str, str]:
    """Maps variables to `v1` and so on. One name has one mask, so scopes keep their meaning."""
    renamed = [name for name in names.variables if name not in keep]
    free = numbered_names("v", {*names.other_names, *keep})
    return dict(zip(renamed, free, strict=False))


def mask_variables(names: VariableNames, keep: Collection[str] = ()) -> str:
    return names.rename_variables(choose_variable_masks(names, keep))


def numbered_names(prefix: str, taken: Collection[str]) -> Iterator[str]:
    names = (f"{prefix}{number}" for number in itertools.count(1))
    return (name for name in names if name not in taken)


class _Helpers:
    """This numbers the helpers of one program, the global ones first."""

    def __init__(self, names: FunctionNames, masks: Mapping[str, str]) -> None:
        self._free = numbered_names("helper_", {*names.taken, *masks.values()})
        self.masks = dict(masks)
        for name in names.renamable:
            if name not in self.masks:
                self.masks[name] = self.mask(name)

    def mask(self, name: str) -> str:
        """A name that is a mask already stays, so that masking twice changes nothing."""
        return name if _HELPER_MASK.fullmatch(name) else next(self._free)
