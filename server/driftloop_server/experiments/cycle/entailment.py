"""Measures entailment both ways, which catches the reversals and omissions that cosine misses."""

from dataclasses import dataclass
from enum import StrEnum

from driftloop_server.core.protocols import Entailer


class Relation(StrEnum):
    EQUIVALENT = "equivalent"
    DETAIL_DROPPED = "detail_dropped"
    DETAIL_ADDED = "detail_added"
    CONTRADICTED = "contradicted"
    DIFFERENT = "different"


_BY_DIRECTIONS = {
    (True, True): Relation.EQUIVALENT,
    (True, False): Relation.DETAIL_DROPPED,
    (False, True): Relation.DETAIL_ADDED,
    (False, False): Relation.DIFFERENT,
}


@dataclass(frozen=True)
class Entailment:
    forward: float
    backward: float
    contradiction: float
    relation: Relation

    @property
    def both_ways(self) -> float:
        return min(self.forward, self.backward)


async def judge_entailment(first: str, second: str, entailer: Entailer) -> Entailment:
    if first == second:
        return Entailment(1.0, 1.0, 0.0, Relation.EQUIVALENT)
    forward, backward = await entailer.infer(first, second), await entailer.infer(second, first)
    contradiction = max(forward.contradiction, backward.contradiction)
    relation = _BY_DIRECTIONS[forward.entailment >= 0.5, backward.entailment >= 0.5]
    relation = Relation.CONTRADICTED if contradiction >= 0.5 else relation
    return Entailment(forward.entailment, backward.entailment, contradiction, relation)
