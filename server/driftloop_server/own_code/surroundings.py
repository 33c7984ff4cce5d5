"""Finds the examples and calls around a function, at a cost that does not grow with the project."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice

from driftloop_server.languages.python.syntax import list_words
from driftloop_server.own_code.functions import PublicFunction
from driftloop_server.own_code.recording import Recorded

_MOST_DOCSTRINGS = 100
_MOST_FUNCTIONS = 100
_CALLS_A_FUNCTION = 20


class Surroundings:
    """`docstrings` has those with examples by module, and `recorded` the calls by function."""

    def __init__(self, docstrings: Mapping[str, Sequence[str]], recorded: Recorded) -> None:
        self._docstrings = {module: texts for module, texts in docstrings.items() if texts}
        self._mentions = defaultdict[tuple[str, str], list[str]](list)
        for module, texts in self._docstrings.items():
            for text in texts:
                for word in list_words(text):
                    self._mentions[module, word].append(text)
        self._recorded = recorded
        self._ids_within = defaultdict[str, list[str]](list)
        for id_ in recorded:
            owner = id_
            while owner := owner.rpartition(".")[0]:
                self._ids_within[owner].append(id_)

    def list_mentions(self, module: str, name: str) -> list[str]:
        """Lists the docstrings of the module whose examples may use that name."""
        return self._mentions[module, name]

    def list_docstrings(self, function: PublicFunction) -> Sequence[str]:
        return self._docstrings.get(function.module, [])[:_MOST_DOCSTRINGS]

    def list_docstrings_elsewhere(self, function: PublicFunction) -> list[str]:
        others = (texts for module, texts in self._docstrings.items() if module != function.module)
        return list(islice((text for texts in others for text in texts), _MOST_DOCSTRINGS))

    def list_calls(self, function: PublicFunction) -> list[str]:
        """Lists the arguments that tests gave to the other functions of its module."""
        others = (id_ for id_ in self._ids_within[function.module] if id_ != function.id)
        return [
            call.arguments
            for id_ in islice(others, _MOST_FUNCTIONS)
            for call in self._recorded[id_][:_CALLS_A_FUNCTION]
        ]
