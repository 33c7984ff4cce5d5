"""Shows a check in the terminal: a progress bar while it runs, then what failed and the totals."""

from collections import Counter
from collections.abc import Iterable

from driftloop import messages
from driftloop_server.cli import output
from driftloop_server.cli.output import console, printable
from driftloop_server.experiments.wording import counted, interval, words

_MAX_FAILURES = 30


def follow(
    events: Iterable[messages.CheckResponse],
) -> tuple[messages.CheckStarted, list[messages.CheckResult], messages.CheckSummary]:
    started, results, summary = messages.CheckStarted(), [], messages.CheckSummary()
    with output.progress() as progress:
        bar = progress.add_task("Programs run", total=None)
        for event in events:
            if event.HasField("started"):
                started = event.started
            elif event.HasField("result"):
                results.append(event.result)
            elif event.HasField("summary"):
                summary = event.summary
            progress.update(bar, total=started.count, completed=len(results))
    return started, results, summary


def show(
    results: list[messages.CheckResult], summary: messages.CheckSummary, *, of_samples: bool
) -> None:
    failures = [result for result in results if not result.passed]
    if failures:
        table = output.table("task", "status", "detail")
        for result in failures[:_MAX_FAILURES]:
            table.add_row(printable(result.task_id), _words(result), printable(result.detail))
        console.print(table)
        hidden = len(failures) - _MAX_FAILURES
        console.print(f"and {hidden} more, which --json lists\n" if hidden > 0 else "")

    kinds = Counter(map(_words, failures)).most_common()
    causes = f" ({', '.join(f'{count} {kind}' for kind, count in kinds)})" if kinds else ""
    programs = counted(summary.count, "sample" if of_samples else "reference")
    console.print(f"{summary.passed_count} of {programs} passed{causes}", style="bold")
    for name in sorted(summary.metrics, key=lambda name: (len(name), name)):
        estimate = summary.metrics[name]
        label = name.replace("_at_", "@")
        line = f"{label}: {interval(estimate, 3)} over {counted(estimate.count, 'task')}"
        if summary.rescued_count:
            line += f", and {interval(summary.metrics_as_written[name], 3)} as written"
        console.print(line)
    if summary.rescued_count:
        console.print(
            f"Extraction rescued {counted(summary.rescued_count, 'sample')} that the official "
            "harness would fail. Compare published scores with the figure as written."
        )
    if summary.tasks_without_samples:
        console.print(
            f"Not counted: {counted(summary.tasks_without_samples, 'task')} with no sample"
        )
    if of_samples:
        output.show_set_aside("Tasks left out of pass@k", summary)


def _words(result: messages.CheckResult) -> str:
    return words(messages.Status, result.status)
