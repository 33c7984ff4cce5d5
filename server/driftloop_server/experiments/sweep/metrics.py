"""Estimates how far a candidate is from the baseline: by its tokens, and by the tasks that flip."""

from collections.abc import Callable, Mapping
from statistics import fmean

from driftloop_server.core.traces import Divergence
from driftloop_server.experiments.cycle.metrics import TaskResult
from driftloop_server.experiments.cycle.task_scores import Results, estimate_mean, lost_at_its_copy
from driftloop_server.runs.ids import ChainId, Modality
from driftloop_server.stats.estimate import Estimate, percentile_estimate, rate_estimate

# The ending of each metric's name, and the modalities that its replies are in.
_PARTS = {"": tuple(Modality), "_writing": (Modality.CODE,), "_describing": (Modality.TEXT,)}
_PERCENTILES = {"kl_divergence_p99": 0.99, "kl_divergence_p999": 0.999}
_FLIPS: dict[str, Callable[[bool, bool], bool]] = {
    "flips": lambda before, after: before != after,
    "flips_to_fail": lambda before, after: before and not after,
    "flips_to_pass": lambda before, after: after and not before,
}


def divergence_metrics(
    by_task: Mapping[str, Mapping[Modality, Divergence]], results: Results
) -> dict[str, Estimate]:
    """Takes means over tokens, and their intervals over tasks."""
    found = {}
    for ending, modalities in _PARTS.items():
        sums = {
            id_: total
            for id_ in sorted(by_task.keys() & results.keys())
            if (total := sum(map(by_task[id_].__getitem__, modalities), Divergence())).tokens
        }
        if not sums:
            continue
        tokens = [each.tokens for each in sums.values()]
        operations = [results[id_].operations for id_ in sums]
        nats = [each.nats for each in sums.values()]
        found[f"kl_divergence{ending}"] = rate_estimate(nats, tokens, operations=operations)
        agreeing = [each.agreeing for each in sums.values()]
        found[f"top_token_agreement{ending}"] = rate_estimate(agreeing, tokens, 1, operations)
        if all(each.token_nats for each in sums.values()):
            by_token = [each.token_nats for each in sums.values()]
            for name, share in _PERCENTILES.items():
                found[name + ending] = percentile_estimate(by_token, share)
    return found


def flip_metrics(baseline: Results, candidate: Results) -> dict[str, Estimate]:
    """Compares each chain's first written program, from the task's text or from a description."""
    found = {}
    for ending, modalities in _PARTS.items():
        pairs = {}
        for id_ in baseline.keys() & candidate.keys():
            before, after = (_first_passes(each[id_], modalities) for each in (baseline, candidate))
            if both := [(before[chain], after[chain]) for chain in before if chain in after]:
                pairs[id_] = both
        for name, flips in _FLIPS.items():
            shares = {id_: fmean(flips(*pair) for pair in both) for id_, both in pairs.items()}
            if share := estimate_mean(shares, baseline):
                found[name + ending] = share
    return found


def _first_passes(result: TaskResult, modalities: tuple[Modality, ...]) -> dict[ChainId, bool]:
    """Returns whether the first written program passes, by chain that begins with such a reply."""
    return {
        chain.id.whole: bool(lost_at_its_copy(chain).passed[chain.id.start is Modality.CODE])
        for chain in result.chains
        if chain.id.route.is_a_cycle and chain.id.start.other in modalities
    }
