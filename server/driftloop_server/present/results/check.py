"""Builds the document of a check: what failed, the totals, and a case for each program."""

from collections import Counter
from collections.abc import Iterator, Sequence

from driftloop import messages
from driftloop_server.core.words import counted
from driftloop_server.present.document import Answer, Block, Case, Document, Table
from driftloop_server.present.results import general
from driftloop_server.present.words import enum_words, interval, ordered_metrics


def document(
    results: Sequence[messages.CheckResult], summary: messages.CheckSummary, *, of_samples: bool
) -> Document:
    failures = Table("task", "status", "detail", total=sum(not each.passed for each in results))
    blocks: list[Block] = [failures]
    statuses = Counter[str]()
    for name, result in _named(results):
        status = enum_words(messages.Status, result.status)
        message = f"{status}: {result.detail}"
        blocks.append(Case(name, "passed" if result.passed else "failure", message))
        if not result.passed:
            failures.add(name, status, result.detail)
            statuses[status] += 1

    programs = counted(summary.count, "sample" if of_samples else "reference")
    words = f"{summary.passed_count} of {programs} passed"
    if statuses:
        words += f" ({', '.join(f'{count} {each}' for each, count in statuses.most_common())})"
    blocks.insert(0, Answer(words, list(_totals(summary))))
    if of_samples:
        blocks += general.set_aside("Tasks left out of pass@k", summary)
    return blocks


def _named(results: Sequence[messages.CheckResult]) -> Iterator[tuple[str, messages.CheckResult]]:
    """Names each result by its task, and numbers the samples of a task that has several."""
    seen, totals = Counter[str](), Counter(each.task_id for each in results)
    for each in results:
        seen[each.task_id] += 1
        if totals[each.task_id] > 1:
            yield f"{each.task_id} (sample {seen[each.task_id]})", each
        else:
            yield each.task_id, each


def _totals(summary: messages.CheckSummary) -> Iterator[str]:
    for name in ordered_metrics(summary.metrics):
        estimate = summary.metrics[name]
        label = name.replace("_at_", "@")
        line = f"{label}: {interval(estimate, 3)} over {counted(estimate.count, 'task')}"
        if summary.rescued_count:
            line += f", and {interval(summary.metrics_as_written[name], 3)} as written"
        yield line
    if summary.rescued_count:
        yield (
            f"Extraction rescued {counted(summary.rescued_count, 'sample')} that the official "
            "harness would fail. Compare published scores with the figure as written."
        )
    if summary.tasks_without_samples:
        yield f"Not counted: {counted(summary.tasks_without_samples, 'task')} with no sample"
