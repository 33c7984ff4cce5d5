"""Reads off a study's chains what each kind of step lost, as a share of its task's facets."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from driftloop_server.core.language import Unusable
from driftloop_server.core.protocols import Vector
from driftloop_server.experiments.cycle.design import Job, Study
from driftloop_server.experiments.cycle.scoring import Chain
from driftloop_server.experiments.cycle.task_scores import Results
from driftloop_server.runs.ids import ChainId
from driftloop_server.stats.estimate import Estimate, estimate
from driftloop_server.stats.shared_operations import Operations

_THROUGH_A_TEXT = Job.PARAPHRASE, Job.DESCRIBE


@dataclass(frozen=True)
class StepLosses:
    """Each array has a row for each task, and a column for each repeat.

    Attributes:
        lost: The share of facets that each job lost. It is NaN where the job proves nothing, as
            its reply was a copy, was cut short or ended in an error.
        copied: It is 1 where the job's reply was a copy, or lost a facet without its quotes.
    """

    lost: Mapping[Job, Vector]
    copied: Mapping[Job, Vector]
    operations: Operations

    @property
    def from_signature(self) -> Vector:
        """Gives the writer's loss from an empty text, where a guess that never ends loses all."""
        return np.nan_to_num(self.lost[Job.GUESS], nan=1)

    def where_solved(self, scores: Vector) -> Vector:
        """Returns the scores with NaN wherever the writer fails from the task's own text."""
        return np.where(self.lost[Job.SOLVE] == 0, scores, np.nan)

    def estimate_mean(
        self, scores: Vector, floor: float = 0, confidence: float = 0.95
    ) -> Estimate | None:
        """Estimates the mean over tasks, leaving out NaN. It returns None if nothing is left."""
        by_task = average_repeats(scores)
        if np.isnan(by_task).all():
            return None
        return estimate(by_task, floor, 1, self.operations, confidence)


def average_repeats(scores: Vector) -> Vector:
    """Returns each task's mean over the repeats that are not NaN, or NaN if it has none."""
    counts = np.count_nonzero(~np.isnan(scores), axis=1)
    means: Vector = np.nansum(scores, axis=1) / np.where(counts, counts, np.nan)
    return means


def read_step_losses(results: Results, study: Study) -> StepLosses:
    shape = len(results), study.repeats
    lost = {job: np.full(shape, np.nan) for job in Job}
    copied = {job: np.zeros(shape) for job in Job}
    ways = study.loss_ways()
    for row, (id_, result) in enumerate(results.items()):
        chains = {chain.id: chain for chain in result.chains}
        for job, (start, route) in ways.items():
            last_step = 2 if job in _THROUGH_A_TEXT else 1
            for repeat in range(study.repeats):
                chain = chains.get(ChainId(id_, start, repeat, route))
                if chain and _leans_on_its_input(chain, last_step):
                    copied[job][row, repeat] = 1
                elif chain and not _is_cut_short(chain, last_step):
                    facets_lost = sum(loss.index <= last_step for loss in chain.losses)
                    lost[job][row, repeat] = facets_lost / len(result.facets)
    return StepLosses(lost, copied, [result.operations for result in results.values()])


def _leans_on_its_input(chain: Chain, last_step: int) -> bool:
    # What is lost may have been in the quote that we took out, so it shows no misreading.
    return chain.first_copy == 1 or (chain.first_quote == 1 and _has_lost(chain, last_step))


def _is_cut_short(chain: Chain, last_step: int) -> bool:
    # The limit on reasoning may be to blame for a loss, and may bind more for one source.
    if _has_lost(chain, last_step) and 0 < chain.first_closed <= last_step:
        return True
    return chain.failure is Unusable.TRUNCATED and chain.last_step <= last_step


def _has_lost(chain: Chain, last_step: int) -> bool:
    return any(loss.index <= last_step for loss in chain.losses)
