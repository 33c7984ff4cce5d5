"""Gathers the labels of all that a node of a graph leads to, without walking a node twice."""

from collections.abc import Callable, Iterable, Iterator

Describe = Callable[[str], tuple[Iterable[str], Iterable[str]]]


class Closures:
    """`describe` gives a node's own labels, and the nodes that it leads to.

    A node's labels are held as the bits of an integer, since along a chain they add up.
    """

    def __init__(self, describe: Describe) -> None:
        self._describe = describe
        self._masks: dict[str, int] = {}
        self._bits: dict[str, int] = {}
        self._labels: list[str] = []

    def gather(self, nodes: Iterable[str]) -> frozenset[str]:
        mask = 0
        for node in nodes:
            if node not in self._masks:
                self._visit(node)
            mask |= self._masks[node]
        labels = []
        while mask:
            bit = mask.bit_length() - 1
            labels.append(self._labels[bit])
            mask ^= 1 << bit
        return frozenset(labels)

    def _visit(self, root: str) -> None:
        """Follows Tarjan's search for cycles, since the nodes of a cycle share their labels."""
        masks = self._masks
        path: list[tuple[str, Iterator[str], int]] = []
        unfinished: list[str] = []
        lowest: dict[str, int] = {}  # the first place in `unfinished` that a node leads back to

        def enter(node: str) -> None:
            labels, further = self._describe(node)
            masks[node] = self._to_mask(labels)
            lowest[node] = len(unfinished)
            path.append((node, iter(further), len(unfinished)))
            unfinished.append(node)

        def absorb(node: str, other: str) -> None:
            masks[node] |= masks[other]
            if other in lowest:
                lowest[node] = min(lowest[node], lowest[other])

        enter(root)
        while path:
            node, further, place = path[-1]
            other = next(further, None)
            if other is None:
                path.pop()
                if lowest[node] == place:
                    for member in unfinished[place:]:
                        masks[member] = masks[node]
                        del lowest[member]
                    del unfinished[place:]
                if path:
                    absorb(path[-1][0], node)
            elif other in masks:
                absorb(node, other)
            else:
                enter(other)

    def _to_mask(self, labels: Iterable[str]) -> int:
        mask = 0
        for label in labels:
            if label not in self._bits:
                self._bits[label] = len(self._labels)
                self._labels.append(label)
            mask |= 1 << self._bits[label]
        return mask
