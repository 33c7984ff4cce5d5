"""Says what `check`, `compare` and `sweep` put into the files for a CI system."""

from collections import Counter
from collections.abc import Sequence

from driftloop import messages
from driftloop_server.cli.gate_files import Case, Result
from driftloop_server.experiments.sweep import wording as sweep_wording
from driftloop_server.experiments.wording import counted, in_order, interval, words


def of_check(results: Sequence[messages.CheckResult], summary: messages.CheckSummary) -> Result:
    seen, totals = Counter[str](), Counter(each.task_id for each in results)
    cases, failed = [], [["task", "status", "detail"]]
    for each in results:
        seen[each.task_id] += 1
        name = each.task_id + f" (sample {seen[each.task_id]})" * (totals[each.task_id] > 1)
        status = words(messages.Status, each.status)
        cases.append(Case(name, "failure" * (not each.passed), f"{status}: {each.detail}"))
        failed += [[name, status, each.detail]] * (not each.passed)
    metrics = [[name, interval(found, 3)] for name, found in in_order(summary.metrics)]
    title = f"{summary.passed_count} of {counted(summary.count, 'program')} passed"
    rescued = [f"{summary.rescued_count} passed only once their code was extracted."]
    tables = [["metric", "value [95%]"], *metrics], failed
    return Result("check", title, rescued * bool(summary.rescued_count), tables, cases)


def of_pair(
    found: messages.CompareRunsResponse, first: str, second: str, *, strict: bool
) -> Result:
    metrics = [["metric", "A", "B", "B - A [95%]"]]
    for name, each in in_order(found.metrics):
        metrics.append([name, f"{each.first:.2f}", f"{each.second:.2f}", interval(each.difference)])
    flips = [["task that flipped", "from", "A", "B"]]
    for flip in found.flipped:
        start = words(messages.Modality, flip.start) * bool(flip.start)
        flips.append([flip.task_id, start, f"{flip.first:.2g}", f"{flip.second:.2g}"])
    is_worse, is_unsure = (
        found.outcome == each for each in (messages.OUTCOME_WORSE, messages.OUTCOME_INCONCLUSIVE)
    )
    case = Case(f"{second} against {first}", _outcome(is_worse, is_unsure, strict), found.reason)
    title = f"B ({second}) against A ({first}): {words(messages.Outcome, found.outcome)}"
    return Result("compare", title, [found.reason, *found.warnings], [metrics, flips], [case])


def of_several(command: str, summary: messages.SweepSummary, *, strict: bool = False) -> Result:
    shown = "kl_divergence", "top_token_agreement", "flips"
    table = [["", "size", f"loss in {summary.metric} [95%]", "standing", *shown]]
    for name, run in sweep_wording.rows_of(summary):
        loss = interval(run.loss) if run.HasField("loss") else "baseline"
        figures = (sweep_wording.figure_of(run, each) for each in shown)
        table.append(
            [name, sweep_wording.size_of(run), loss, sweep_wording.standing_of(run), *figures]
        )
    cases = [
        Case(
            f"{each.name} against {summary.baseline.name}",
            _outcome(
                each.standing == messages.STANDING_WORSE,
                each.standing == messages.STANDING_UNDECIDED,
                strict,
            ),
            f"{sweep_wording.standing_of(each)}: it loses {interval(each.loss)}",
        )
        for each in summary.candidates
    ]
    title = f"{sweep_wording.QUESTION} {sweep_wording.answer_of(summary)}"
    noise = [sweep_wording.NOISE_NOTE] * summary.HasField("noise")
    return Result(command, title, [summary.reason, *noise, *summary.warnings], [table], cases)


def _outcome(is_worse: bool, is_unsure: bool, strict: bool) -> str:
    return "failure" if is_worse or (is_unsure and strict) else "skipped" * is_unsure
