"""Shows probes in the terminal: a progress bar while they run, and tables when they end."""

from collections.abc import Iterable

from driftloop import messages
from driftloop_server.cli import output
from driftloop_server.cli.output import console, printable
from driftloop_server.experiments import wording
from driftloop_server.experiments.probes import wording as probe_wording
from driftloop_server.experiments.wording import interval


def follow(events: Iterable[messages.Event]) -> tuple[messages.Started, messages.Summary]:
    started, summary = messages.Started(), messages.Summary()
    with output.progress() as progress:
        bar = progress.add_task("Loading", total=None)
        for event in events:
            if event.HasField("started"):
                started = event.started
                progress.update(bar, description="Items:", total=started.probe.item_count)
            elif event.HasField("summary"):
                summary = event.summary
            progress.advance(bar, event.HasField("probed"))
    return started, summary


def show(started: messages.Started, summary: messages.Summary) -> None:
    title = f"{wording.models_of(started)}: {probe_wording.design_of(started)}"
    console.print(printable(title), style="bold")
    for heading, figures in probe_wording.sections_of(summary):
        baselines = probe_wording.baselines_of(figures)
        table = output.table("", "value [95%]", "chance", *(n.replace("_", " ") for n in baselines))
        table.columns[0].no_wrap = table.columns[1].no_wrap = True
        for figure in figures:
            beside = (
                f"{figure.baselines[n].value:z.2f}" if n in figure.baselines else ""
                for n in baselines
            )
            table.add_row(figure.name, interval(figure.estimate), f"{figure.chance:.2f}", *beside)
        console.print(f"\n{heading}", style="bold")
        console.print(table)
    if probe_wording.lacks_features(started, summary):
        console.print(f"\n{probe_wording.TOO_FEW}")
    console.print(
        "\nA positive gap means that text does better. `driftloop report` charts the layers."
    )
