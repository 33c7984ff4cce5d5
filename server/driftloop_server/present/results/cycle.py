"""Builds the blocks of a study of the cycle."""

from collections.abc import Iterator, Sequence

from driftloop import messages
from driftloop_server.core.words import NOT_ISOLATED, chain_errors, counted
from driftloop_server.experiments.cycle.metrics import METRICS
from driftloop_server.experiments.cycle.verdict import PARTIAL
from driftloop_server.languages import LANGUAGES
from driftloop_server.present.document import (
    Answer,
    Blocks,
    Caution,
    Cell,
    Column,
    Failure,
    Heading,
    Paragraph,
    Table,
)
from driftloop_server.present.results import general, losses, survival
from driftloop_server.present.words import (
    cycles_shown,
    describe_sampling,
    describe_temperature,
    describe_thinking,
    enum_words,
    interval,
)
from driftloop_server.runs.run import RunRecord, is_greedy

QUESTION = "Does the model get less from code than from text?"
COPIES_ARE_LOST = (
    "A chain that copies counts as lost in survival, in comparisons and across languages, even if "
    "its programs pass."
)
_COPIES = {"copied", "cross_language_copied"}
_ANSWERS = {
    messages.FINDING_SUPPORTS: "Yes: the run supports that.",
    messages.FINDING_CONTRADICTS: "No: the run contradicts that.",
}
_MAIN = {"survival", "pass_at_1", "round_trip_correctness", "drift_code"}
_MAIN_WITH_QUESTIONS = {
    "right_from_text",
    "right_from_code",
    "right_from_nothing",
    "reading_gap",
    "pass_at_1",
    "description_gap",
    "drift_code",
}
_ACROSS_LANGUAGES = {"cross_language_correctness", "translation_correctness"}
_MOST_ERRORS = 10


def design(run: RunRecord) -> str:
    started, summary = run.started, run.summary
    titles = {language.name: language.title for language in LANGUAGES}
    tasks = counted(summary.task_count, "task")
    if started.language:
        tasks += f" in {titles.get(started.language, started.language)}"
    parts = [tasks, counted(started.cycles, "cycle")]
    if started.only_questions or started.only_losses:
        parts = [tasks, "only questions" if started.only_questions else "only losses"]
    if started.via:
        parts.append(f"via {titles.get(started.via, started.via)}")
    if started.HasField("sampling"):
        parts.append("greedy" if is_greedy(started) else describe_temperature(started, summary))
        parts.append(describe_sampling(started.sampling))
    if started.sampling.temperature:
        parts.append(counted(started.repeats, "repeat"))
    parts.append(describe_thinking(started, summary))
    if started.controls:
        parts.append("with controls")
    elif started.questions and not started.only_questions:
        parts.append("with questions")
    if summary.partial:
        parts.append("partial")
    return ", ".join(filter(None, parts))


def cautions(run: RunRecord) -> list[Caution]:
    found = general.cautions(run)
    if not run.started.sandbox.isolated:
        found.append(Caution(NOT_ISOLATED))
    # A run that was cut short has no total, but its events tell.
    if count := run.summary.error_total or len(run.errors):
        details = [f"{each.task_id}: {each.reason}" for each in run.summary.errors[:_MOST_ERRORS]]
        found.append(Failure(chain_errors(count), details))
    return found


def answers(run: RunRecord) -> Iterator[Answer]:
    """Speaks of a verdict only if one was asked for."""
    if run.started.questions and (run.summary.metrics or run.summary.partial):
        yield answer(run)
    if run.summary.HasField("losses"):
        yield losses.answer(run.summary)
    yield from survival.answers(run)


def figures(run: RunRecord, all_metrics: bool) -> Blocks:
    summary = run.summary
    if run.started.HasField("pilot"):
        yield Paragraph(describe_pilot(run.started.pilot))
    is_table_alone = run.started.only_losses and not run.started.questions
    if summary.metrics and (all_metrics or not is_table_alone):
        shown = summary.metrics if all_metrics else _main_metrics(summary.metrics)
        yield general.metric_table({general.VALUE: shown}, meaning, digits=2)
        if "drift_text" in summary.metrics and not run.started.questions:
            yield Paragraph(_describe_cosine(summary.metrics["drift_text"]))
        if _copies_found(shown):
            yield Paragraph(COPIES_ARE_LOST)
        if not all_metrics:
            hidden = len(summary.metrics) - len(shown)
            with_curves = ", and the curves" if summary.curves else ""
            yield Paragraph(f"--all-metrics shows {hidden} more{with_curves}.")
    for curves in summary.survivor_curves:
        yield Heading(_name_start(curves))
        yield Paragraph(describe_survivors(curves))
        yield survivor_table(curves, run.started.cycles)
    if all_metrics:
        yield from _details(run)
    yield from general.set_aside("Set aside", summary)
    yield from losses.blocks(summary)


def answer(run: RunRecord) -> Answer:
    verdict, words = run.summary.verdict, "Not finished."
    if run.summary.HasField("verdict"):
        words = _ANSWERS.get(verdict.finding, "Inconclusive.")
    reason = verdict.reason or PARTIAL.reason
    return Answer(words, [reason, *verdict.details], QUESTION)


def _describe_cosine(drift: messages.Estimate) -> str:
    return (
        f"The last text is at a cosine distance of {interval(drift)} from the first (drift_text). "
        "That measures wording more than meaning."
    )


def meaning(metric: str) -> str:
    """Says in a few words what a metric measures, or returns "" for one from a later version."""
    return METRICS[metric].description if metric in METRICS else ""


def describe_pilot(pilot: messages.Pilot) -> str:
    shares = sorted(pilot.right_from_text.items())
    tried = ", ".join(f"{share.value:.0%} at {difficulty}" for difficulty, share in shares)
    return (
        f"A pilot's right answers from text were {tried}. The study took difficulty "
        f"{pilot.difficulty}, the nearest to 60% that has enough tasks."
    )


def metric_table(runs: Sequence[RunRecord], field: str) -> Table:
    """Sets the runs side by side. A lone run has room for its figures without copying too."""
    columns = general.metrics_by_run(runs, field)
    if len(runs) == 1:
        columns[Column("without copying", "faint")] = runs[0].summary.metrics_without_copying
    return general.metric_table(columns, meaning, digits=2)


def style_table(run: RunRecord) -> Table:
    """Splits `reading_gap` by the form of the code, the register of the text and the frame."""
    table = Table(Column("", "faint"), run.name, "text minus code [95%]", Column("tasks", "faint"))
    summary = run.summary
    for kind in ("form", "register", "frame"):
        gaps = getattr(summary, f"gap_by_{kind}")
        for name in sorted(gaps):
            table.add(kind, name, interval(gaps[name]), str(gaps[name].count))
    return table


def facet_table(curves: messages.Curves, cycles: int) -> Table:
    shown = cycles_shown(cycles)
    table = Table(_name_start(curves), Column("tasks", "faint"), "cycle 0", *map(str, shown[1:]))
    for facet in curves.facets:
        cells = []
        for n in shown:
            point = facet.survival[n]
            text = interval(point) if n == cycles else f"{point.value:.2f}"
            cells.append(Cell(text, hint=interval(point), shade=point.value))
        table.add(facet.facet, str(facet.survival[0].count), *cells)
    return table


def survivor_table(curves: messages.Curves, cycles: int) -> Table:
    """Shows the curves of recorded chains that each end at their first failure."""
    table = Table("n", "none has failed", "cosine distance", "words gained", "at a fixed point")
    for n in cycles_shown(cycles):
        table.add(
            str(n),
            _format_point(curves.survival, n),
            _format_point(curves.text_drift, n),
            _format_point(curves.word_change, n, digits=0),
            _format_point(curves.fixed_point, n),
        )
    return table


def describe_survivors(curves: messages.Curves) -> str:
    ending = "Each chain ends at its first program that fails."
    if not curves.words:
        return f"{ending} Every chain has one."
    tasks = counted(curves.words[0].count, "task")
    return f"{ending} The last three columns are of the chains that have none, on {tasks}."


def _format_point(curve: Sequence[messages.Estimate], n: int, digits: int = 2) -> str:
    return interval(curve[n], digits) if n < len(curve) else ""


def attractor_table(runs: Sequence[RunRecord]) -> Table:
    table = Table("run", "start", "text nearness", "floor", "code nearness", "floor", "chains end")
    for index, run in enumerate(runs):
        name = Cell(run.name, run=index)
        for curves in run.summary.curves:
            cells: Sequence[str | Cell]
            if curves.HasField("attractor"):
                cells = _nearness_cells(curves.attractor)
            else:
                cells = [Cell("", note="needs two tasks with references"), "", "", ""]
            table.add(name, _name_start(curves), *cells, _describe_endings(curves, run.started))
        if run.summary.HasField("attractor"):
            found = run.summary.attractor
            table.add(name, "At equal depth", *_nearness_cells(found), _describe_nearer(found))
    return table


def _main_metrics(metrics: general.Metrics) -> general.Metrics:
    """Picks the few metrics that most readers need, with the shares of copies if there are any."""
    names = (_MAIN_WITH_QUESTIONS if "reading_gap" in metrics else _MAIN) | _ACROSS_LANGUAGES
    return {name: metrics[name] for name in names | _copies_found(metrics) if name in metrics}


def _copies_found(metrics: general.Metrics) -> set[str]:
    return {name for name in _COPIES if name in metrics and metrics[name].value > 0}


def _details(run: RunRecord) -> Blocks:
    if (styles := style_table(run)).rows:
        yield Heading("Text minus code, by form of code, register of text and frame")
        yield styles
    for curves in run.summary.curves:
        yield Heading(f"{_name_start(curves)} ({_describe_endings(curves, run.started)})")
        yield _curve_table(curves, run.started.cycles)
    if run.summary.HasField("attractor"):
        yield Paragraph(f"At equal depth, {_describe_nearer(run.summary.attractor)}.")


def _curve_table(curves: messages.Curves, cycles: int) -> Table:
    table = Table("n", "cosine distance", "Δ", "code drift", "Δ", "programs that pass")
    for n in cycles_shown(cycles):
        table.add(
            str(n),
            interval(curves.text_drift[n]),
            f"{curves.text_delta[n].value:+z.2f}" if n < cycles else "",
            interval(curves.code_drift[n]),
            f"{curves.code_delta[n].value:+z.2f}" if n < cycles else "",
            interval(curves.pass_rate[n]),
        )
    return table


def _nearness_cells(attractor: messages.Attractor) -> list[str]:
    return [
        interval(attractor.text_nearness),
        f"{attractor.text_floor:.2f}",
        interval(attractor.code_nearness),
        f"{attractor.code_floor:.2f}",
    ]


def _name_start(curves: messages.Curves) -> str:
    return f"From {enum_words(messages.Modality, curves.start)}"


def _describe_endings(curves: messages.Curves, started: messages.Started) -> str:
    endings = sorted(curves.endings.items(), key=lambda ending: (-ending[1], ending[0]))
    told = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in endings)
    # Only a greedy chain is watched for an orbit, so the others may or may not be in one.
    return told if is_greedy(started) else told.replace("still moving", "ran every cycle")


def _describe_nearer(attractor: messages.Attractor) -> str:
    if not attractor.HasField("facet_lead"):
        return "the starts were not compared on facets"
    kept = (
        f"chains keep {attractor.facets_from_text.value:.2f} of the facets from text and "
        f"{attractor.facets_from_code.value:.2f} from code, a difference of "
        f"{interval(attractor.facet_lead)}"
    )
    if attractor.HasField("nearer"):
        return f"{kept}, and end nearer the {enum_words(messages.Modality, attractor.nearer)}"
    return kept
