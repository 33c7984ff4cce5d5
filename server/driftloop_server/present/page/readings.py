"""Says what a run of the probes shows about the cycle runs on the same page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from driftloop import messages
from driftloop_server.experiments.probes import with_cycle
from driftloop_server.present.document import Answer
from driftloop_server.runs.ids import Modality, Route
from driftloop_server.runs.run import Kind, RunRecord


def probe_answers(probe: RunRecord, runs: Sequence[RunRecord]) -> list[Answer]:
    """Has an answer for each finished cycle run in which the probed model wrote and described."""
    cycles = [run for run in runs if run.kind == Kind.CYCLE and not run.summary.partial]
    answers = [_answer(probe, cycle) for cycle in cycles if _weights(cycle) == _weights(probe)]
    advice = (
        "To see whether the answer gap predicts drift, add a cycle run of the same "
        f"weights and adapter to this report. `driftloop run {probe.name}` makes one "
        "on these tasks."
    )
    return answers or [Answer("", [advice])]


def _answer(probe: RunRecord, cycle: RunRecord) -> Answer:
    prediction = with_cycle.describe_gap_and_drift(list(_drifted(probe, cycle)))
    return Answer(f"Beside {cycle.name}", [prediction])


def _drifted(probe: RunRecord, cycle: RunRecord) -> Iterator[with_cycle.Drifted]:
    drifts = defaultdict[str, list[float]](list)
    for key, chain in cycle.chains.items():
        if key.route == Route.CYCLE and key.start == Modality.CODE and chain.code_similarity:
            drifts[key.task_id].append(1 - chain.code_similarity[-1])
    for id_, item in probe.probed.items():
        ran = cycle.tasks.get(id_, messages.TaskChecked()).task
        is_same = (ran.text, ran.code) == (item.task.text, item.task.code)
        if is_same and drifts[id_] and item.outputs_given_text:
            gap = with_cycle.measure_gap(
                item.outputs_given_text, item.outputs_given_code, item.place
            )
            yield with_cycle.Drifted(item.group, gap, fmean(drifts[id_]))


def _weights(run: RunRecord) -> set[tuple[str, str]]:
    models = [run.started.model]
    if run.started.HasField("describer"):
        models.append(run.started.describer)
    return {(model.weights_sha256, model.adapter_sha256) for model in models}
