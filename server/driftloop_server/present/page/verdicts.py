"""Sorts the runs of several models' verdicts by model and prediction."""

from collections.abc import Sequence

from driftloop import messages
from driftloop_server.present.words import name_models
from driftloop_server.runs.run import RunRecord

Verdicts = dict[str, dict[str, RunRecord]]


def sort_verdicts(runs: Sequence[RunRecord]) -> Verdicts:
    """Returns each model's runs by prediction, or nothing if the runs are not of that kind.

    They are if each tests a prediction, no model has one twice, and there are two models or more.
    A run that was cut short before its first look ended is no fair sample, and is left out.
    """
    verdicts: Verdicts = {}
    for run in runs:
        if not (prediction := _find_prediction(run.started)):
            return {}
        if run.summary.partial and not run.looked_at:
            continue
        of_model = verdicts.setdefault(name_models(messages.Started(model=run.started.model)), {})
        if prediction in of_model:
            return {}
        of_model[prediction] = run
    return verdicts if len(verdicts) > 1 else {}


def _find_prediction(started: messages.Started) -> str:
    if started.only_losses:
        return "cycle"
    if started.only_questions:
        return "behaviour"
    return "representation" if "transplant" in started.probe.probes else ""
