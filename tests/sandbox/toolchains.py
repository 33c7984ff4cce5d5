"""Holds what the tests of JavaScript and C++ share."""

import shutil

import pytest

TOOLS = {"javascript": "node", "cpp": "g++"}
NEEDS = {
    language: pytest.mark.skipif(not shutil.which(tool), reason=f"{tool} is not installed")
    for language, tool in TOOLS.items()
}
LANGUAGES = [pytest.param(language, marks=mark) for language, mark in NEEDS.items()]


def statuses(results):
    return [result.status for result in results]


def typed(data):
    """Returns a form of the data in which 1, 1.0 and True all differ, and NaN equals itself."""
    if isinstance(data, dict):
        return {typed(key): typed(item) for key, item in data.items()}
    if isinstance(data, list | tuple | set | frozenset):
        return type(data)(map(typed, data))
    return repr(data)
