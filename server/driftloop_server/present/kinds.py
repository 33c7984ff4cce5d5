"""Looks up how each kind of run is shown. A kind that is not listed gets the general view."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from driftloop import messages
from driftloop_server.present import progress, spreadsheet
from driftloop_server.present.document import Answer, Block, Blocks, Caution, Document, Heading
from driftloop_server.present.progress import Counts, Progress
from driftloop_server.present.results import cycle, general, probe, rtce, survival, transplant
from driftloop_server.present.spreadsheet import Sheet
from driftloop_server.present.words import name_models
from driftloop_server.runs.run import RunRecord


class RunView(NamedTuple):
    """A view says how one kind of run is shown. Its defaults suit any run.

    Attributes:
        design: Says in a few words what was run.
        answers: Says in plain words what came of it.
        example: Shows one real case behind the answer.
        cautions: Lists what a reader must know before trusting the figures.
        figures: Builds the body of the document. Its second argument is `--all-metrics`.
        template: The kind's section of the page.
        records: What `--csv` exports.
        metrics: What `--metrics-csv` exports.
        score_command: The command that scores a run which was cut short, if there is one.
    """

    design: Callable[[RunRecord], str] = general.design
    answers: Callable[[RunRecord], Iterable[Answer]] = lambda run: [general.answer(run)]
    example: Callable[[RunRecord], Iterable[Block]] = lambda _: ()
    cautions: Callable[[RunRecord], list[Caution]] = general.cautions
    figures: Callable[[RunRecord, bool], Blocks] = general.figures
    progress: Callable[[messages.Started, Counts], Progress] = progress.count_events
    template: str = "general.html"
    records: Sheet = spreadsheet.STEPS
    metrics: Sheet = spreadsheet.ESTIMATES
    score_command: str = ""


# A page has its sections in this order.
VIEWS = {
    "cycle": RunView(
        design=cycle.design,
        answers=cycle.answers,
        example=survival.show_one_loss,
        cautions=cycle.cautions,
        figures=cycle.figures,
        progress=progress.count_chains,
        template="cycle.html",
        score_command="driftloop score",
    ),
    "rtce": RunView(
        design=rtce.design,
        answers=lambda run: [rtce.answer(run)],
        cautions=rtce.cautions,
        figures=rtce.figures,
        progress=progress.count_attempts,
        template="rtce.html",
        records=spreadsheet.ATTEMPTS,
        metrics=spreadsheet.BREAKDOWNS,
        score_command="driftloop rtce score",
    ),
    "probe": RunView(
        design=probe.design,
        answers=probe.answers,
        cautions=probe.cautions,
        figures=probe.figures,
        progress=progress.count_items,
        template="probe.html",
        records=spreadsheet.CANDIDATES,
        metrics=spreadsheet.FIGURES,
    ),
    "transplant": RunView(
        design=transplant.design,
        answers=transplant.answers,
        figures=transplant.figures,
        progress=progress.count_families,
        template="transplant.html",
        records=spreadsheet.TRANSPLANTS,
        metrics=spreadsheet.FIGURES,
    ),
}


def find_view(run: RunRecord) -> RunView:
    return VIEWS.get(run.kind, RunView())


def run_document(run: RunRecord, *, all_metrics: bool = False) -> Document:
    """Builds the document of a run of any kind."""
    view = find_view(run)
    return [
        *view.answers(run),
        *view.cautions(run),
        *view.example(run),
        Heading(f"{name_models(run.started)}: {view.design(run)}"),
        *view.figures(run, all_metrics),
        *general.usage(run.summary),
    ]


def find_progress(started: messages.Started | None, counts: Counts) -> Progress:
    if started is None:
        return progress.before_start(counts)
    return VIEWS.get(started.experiment, RunView()).progress(started, counts)
