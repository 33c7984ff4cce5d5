"""Builds the blocks of a run of the probes."""

from collections.abc import Iterator, Mapping, Sequence

from driftloop import messages
from driftloop_server.core.words import counted
from driftloop_server.present.document import (
    Answer,
    Blocks,
    Caution,
    Cell,
    Column,
    Heading,
    Paragraph,
    Table,
)
from driftloop_server.present.results import general
from driftloop_server.present.words import interval
from driftloop_server.runs.run import RunRecord

_SECTIONS = {
    "Same answer, two inputs": {
        "answer_from_text": "the right output is likeliest, given the text",
        "answer_from_code": "the same, given the code",
        "answer_gap": "text minus code",
        "answer_from_text_corrected": "from text, less each output's likelihood alone",
        "answer_from_code_corrected": "the same, from code",
        "answer_gap_corrected": "text minus code",
    },
    "Matching both ways": {
        "code_for_text": "it picks the code for a text",
        "text_for_code": "it picks the text for a code",
        "matching_gap": "the first minus the second",
    },
    "Linear probes, averaged over layers": {
        "features_text_to_text": "learned on text, tested on text",
        "features_code_to_code": "learned on code, tested on code",
        "features_text_to_code": "learned on text, tested on code",
        "features_code_to_text": "learned on code, tested on text",
        "features_paraphrased": "learned on text, tested on a paraphrase",
        "features_renamed": "learned on code, tested with variables renamed",
        "features_gap": "text minus code",
        "paraphrase_drop": "what the paraphrase loses",
        "renaming_drop": "what renaming loses",
    },
}
_MEANINGS = {name: meaning for section in _SECTIONS.values() for name, meaning in section.items()}
_HEADLINES = {
    ("answer_from_text", "answer_from_code"): "The model picks the right output for {:.0%} of "
    "calls from the text, and for {:.0%} from the code.",
    ("code_for_text", "text_for_code"): "The model picks the right code for {:.0%} of texts, and "
    "the right text for {:.0%} of programs.",
    ("features_text_to_text", "features_code_to_code"): "What a function does can be read from "
    "the hidden state {:.0%} of the time after its text, and {:.0%} after its code.",
}


def design(run: RunRecord) -> str:
    asked = run.started.probe
    items, operations = counted(asked.item_count, "item"), counted(asked.operations, "operation")
    return f"{items} of up to {operations}, seed {asked.seed}"


def cautions(run: RunRecord) -> list[Caution]:
    found = general.cautions(run)
    lacks_features = "features_gap" not in run.summary.metrics and not run.summary.partial
    if "features" in run.started.probe.probes and lacks_features:
        found.append(
            Caution("No feature is in enough groups for a linear probe. Ask for 40 items or more.")
        )
    return found


def answers(run: RunRecord) -> list[Answer]:
    """Gives the first pair of figures that the run has."""
    shares = {figure.name: figure.estimate.value for figure in run.summary.figures}
    for (text, code), words in _HEADLINES.items():
        if text in shares and code in shares:
            return [Answer(words.format(shares[text], shares[code]))]
    return []


def figures(run: RunRecord, all_metrics: bool) -> Blocks:
    for title, section in sections(run.summary):
        yield Heading(title)
        yield figure_table(section)
    yield Paragraph("A positive gap means that text does better.")


def sections(summary: messages.Summary) -> Iterator[tuple[str, list[messages.ProbeFigure]]]:
    for title, names in _SECTIONS.items():
        if section := [figure for figure in summary.figures if figure.name in names]:
            yield title, section


def figure_table(
    section: Sequence[messages.ProbeFigure], meanings: Mapping[str, str] = _MEANINGS
) -> Table:
    baselines = sorted({name for figure in section for name in figure.baselines})
    table = Table(
        Column("", "unbroken"),
        Column("value [95%]", "unbroken"),
        Column("chance", "faint"),
        *(Column(name.replace("_", " "), "faint") for name in baselines),
    )
    for figure in section:
        table.add(
            Cell(figure.name, "code", note=meanings[figure.name]),
            interval(figure.estimate),
            f"{figure.chance:.2f}",
            *(_baseline_cell(figure, name) for name in baselines),
        )
    return table


def feature_table(section: Sequence[messages.ProbeFigure]) -> Table:
    """Has a row for each feature that the linear probes read."""
    accuracies = [figure for figure in section if figure.chance]  # the others are differences
    names = [figure.name.removeprefix("features_").replace("_", " ") for figure in accuracies]
    table = Table("", Column("items", "faint"), *names)
    for feature, first in sorted(section[0].by_feature.items()):
        cells = []
        for figure in accuracies:
            point = figure.by_feature.get(feature)
            cells.append(Cell(interval(point), shade=2 * point.value - 1) if point else Cell(""))
        table.add(feature, str(first.count), *cells)
    return table


def _baseline_cell(figure: messages.ProbeFigure, name: str) -> Cell:
    if name not in figure.baselines:
        return Cell("")
    value, _, bounds = interval(figure.baselines[name]).partition(" ")
    return Cell(value, note=bounds)
