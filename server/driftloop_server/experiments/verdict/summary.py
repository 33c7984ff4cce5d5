"""Gathers what the finished looks of a verdict's runs have found."""

from dataclasses import dataclass, field

from driftloop import messages
from driftloop_server.core.words import chain_errors
from driftloop_server.experiments.cost import add_up
from driftloop_server.experiments.cycle.verdict import is_worth_another_look
from driftloop_server.runs.run import PREDICTIONS, RunRecord

_NOT_YET = "No look at it has been finished."
_NO_TASKS = "Every task was set aside."


@dataclass
class Findings:
    """`why_no_transplant` is the refusal of a model that cannot be probed, or empty."""

    why_no_transplant: str = ""
    _summaries: dict[str, messages.Summary] = field(default_factory=dict)

    def add(self, prediction: str, run: RunRecord, task_count: int) -> None:
        """Keeps the summary of a look, in place of that of the one before."""
        self._summaries.pop(prediction, None)  # so that they stay in the order of their last looks
        summary = self._summaries[prediction] = messages.Summary()
        summary.CopyFrom(run.summary)
        later = next((look for look in run.started.looks if look > task_count), None)
        if later and is_worth_another_look(summary.losses_verdict.obstacle):
            more = round(summary.usage.requests * (later - task_count) / task_count)
            summary.losses_verdict.details.append(
                f"The next look, at {later:,} tasks, asks for about {more:,} more replies."
            )

    def summarize(self) -> messages.VerdictSummary:
        behaviour, representation, cycle = (
            self._summaries.get(prediction, messages.Summary()) for prediction in PREDICTIONS
        )
        no_transplant = _NOT_YET
        if self.why_no_transplant:
            cause = self.why_no_transplant.partition(". ")[0]
            no_transplant = f"Representation cannot be measured: {cause}."
        no_table = _NO_TASKS if "cycle" in self._summaries else _NOT_YET
        return messages.VerdictSummary(
            behaviour=_or_open(behaviour.verdict, _NOT_YET),
            representation=_or_open(representation.verdict, no_transplant),
            cycle=_or_open(cycle.losses_verdict, no_table),
            measured=list(self._summaries),
            metrics={**behaviour.metrics, **representation.metrics},
            losses=cycle.losses if cycle.HasField("losses") else None,
            usage=add_up(messages.Usage, [behaviour.usage, cycle.usage]),
            warnings=[
                f"{prediction.capitalize()}: {warning}"
                for prediction, summary in self._summaries.items()
                for warning in _list_warnings(summary)
            ],
        )


def _or_open(verdict: messages.Verdict, reason: str) -> messages.Verdict:
    if verdict.finding:
        return verdict
    return messages.Verdict(finding=messages.FINDING_INCONCLUSIVE, reason=reason)


def _list_warnings(summary: messages.Summary) -> list[str]:
    if not summary.error_total:
        return list(summary.warnings)
    return [*summary.warnings, chain_errors(summary.error_total)]
