"""Turns the tasks' chains into metrics, curves and a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from driftloop_server.core.language import Masking, Unusable
from driftloop_server.experiments.cycle.attractor import (
    Attractor,
    attractor_at_equal_depth,
    estimate_attractor,
)
from driftloop_server.experiments.cycle.chain import ChainError
from driftloop_server.experiments.cycle.curves import (
    Curves,
    estimate_curves,
    estimate_survivor_curves,
)
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.evidence import gather_evidence
from driftloop_server.experiments.cycle.loss_rule import judge_losses
from driftloop_server.experiments.cycle.loss_table import LossTable, estimate_loss_table
from driftloop_server.experiments.cycle.predictions import Status
from driftloop_server.experiments.cycle.step_losses import read_step_losses
from driftloop_server.experiments.cycle.task_scores import (
    Copies,
    Results,
    all_end_at_failure,
    estimate_metrics,
)
from driftloop_server.experiments.cycle.verdict import (
    NOT_ASKED,
    PARTIAL,
    Verdict,
    decide_verdict,
)
from driftloop_server.experiments.usage import MANY_TRUNCATED, Tally
from driftloop_server.runs.ids import Modality, Route, Source
from driftloop_server.stats.estimate import Estimate

_EXAMPLES_KEPT = (
    "Some texts have worked examples, which a description lacks, so description_gap favours the "
    "text. With --questions or --controls it is measured without the examples."
)


@dataclass(frozen=True, kw_only=True)
class Summary:
    """A summary holds a study's results. Its fields mirror Summary in summary.proto."""

    metrics: Mapping[str, Estimate]
    metrics_without_copying: Mapping[str, Estimate]
    curves: Sequence[Curves]
    control_curves: Sequence[Curves]
    survivor_curves: Sequence[Curves]
    verdict: Verdict
    task_count: int
    set_aside: Mapping[str, str]
    partial: bool
    errors: Sequence[ChainError]
    warnings: Sequence[str]
    gap_by_form: Mapping[str, Estimate]
    gap_by_register: Mapping[str, Estimate]
    gap_by_frame: Mapping[str, Estimate]
    attractor: Attractor | None
    losses: LossTable | None
    losses_verdict: Verdict | None


def summarize(
    results: Results,
    set_aside: Mapping[str, str],
    errors: Sequence[ChainError],
    tally: Tally,
    study: Study,
    *,
    has_examples: bool,
) -> Summary:
    results = dict(sorted(results.items()))
    chains = [chain for result in results.values() for chain in result.chains]
    end_states = [result.end_state for result in results.values()]
    attractor = attractor_at_equal_depth(end_states, [each.operations for each in results.values()])
    steps = read_step_losses(results, study) if results and study.loss_ways() else None

    def curves(route: Route) -> list[Curves]:
        kept = [
            c for c in chains if c.id.route is route and (route is Route.CYCLE or not c.first_copy)
        ]
        return [
            estimate_curves(matching, results)
            for start in Modality
            if (matching := [chain for chain in kept if chain.id.start is start])
        ]

    def with_its_end(found: Curves) -> Curves:
        end = estimate_attractor(end_states, found.start)
        return replace(
            found, attractor=replace(end, nearer=attractor.nearer) if end and attractor else end
        )

    evidence = gather_evidence(results, asks_in_prose=study.asks_in_prose)
    # This sets all answers from text against the sample of guesses, and not only their calls'.
    lift = {"reading_lift": evidence.lift} if evidence.lift else {}
    metrics = estimate_metrics(results) | lift
    asked = [each for result in results.values() for each in result.statuses.items()]
    is_much_truncated = _is_much([chain.failure is Unusable.TRUNCATED for chain in chains])
    # With no function shown, a model may well think until it is cut, and that harms nothing.
    shown = (status for id_, status in asked if id_.source is not Source.NOTHING)
    are_answers_truncated = _is_much([status is Status.TRUNCATED for status in shown])
    if study.partial:
        verdict = PARTIAL
    elif study.questions:
        verdict = decide_verdict(
            evidence,
            is_masked=study.masking is not Masking.NONE,
            looks=study.looks,
            task_count=len(results) + len(set_aside),
        )
    elif is_much_truncated:
        verdict = replace(NOT_ASKED, reason=f"{tally.truncation()} {NOT_ASKED.reason}")
    else:
        verdict = NOT_ASKED
    warnings = tally.warnings(is_much_truncated=is_much_truncated or are_answers_truncated)
    if has_examples and not study.examples_removed and "description_gap" in metrics:
        warnings.append(_EXAMPLES_KEPT)
    if lost := sum(status is Status.NOT_RUN for _, status in asked):
        warnings.append(
            f"{lost} of {len(asked)} questions ended in an error, and no metric counts them."
        )
    return Summary(
        metrics=metrics,
        metrics_without_copying=estimate_metrics(results, Copies.LEFT_OUT) | lift,
        curves=list(map(with_its_end, curves(Route.CYCLE))),
        control_curves=curves(Route.SAME_MODALITY),
        survivor_curves=_survivor_curves(results, study) if all_end_at_failure(results) else [],
        verdict=verdict,
        task_count=len(results),
        set_aside=set_aside,
        partial=study.partial,
        errors=errors,
        warnings=warnings,
        gap_by_form=evidence.gap_by_form,
        gap_by_register=evidence.gap_by_register,
        gap_by_frame=evidence.gap_by_frame,
        attractor=attractor,
        losses=estimate_loss_table(steps) if steps else None,
        losses_verdict=judge_losses(steps, study, has_examples=has_examples) if steps else None,
    )


def _survivor_curves(results: Results, study: Study) -> list[Curves]:
    chains = [chain for result in results.values() for chain in result.chains]
    return [
        estimate_survivor_curves(matching, results, study.cycles)
        for start in Modality
        if (matching := [chain for chain in chains if chain.id.start is start])
    ]


def _is_much(truncated: Sequence[bool]) -> bool:
    return sum(truncated) >= MANY_TRUNCATED * len(truncated) > 0
