"""Puts the probes' results into words, for the terminal and the report alike."""

from collections.abc import Iterable, Iterator

from driftloop import messages
from driftloop_server.experiments.wording import counted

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
MEANINGS = {name: meaning for section in _SECTIONS.values() for name, meaning in section.items()}
TOO_FEW = "No feature is in enough groups for a linear probe. Ask for 40 items or more."


def sections_of(summary: messages.Summary) -> Iterator[tuple[str, list[messages.ProbeFigure]]]:
    for title, names in _SECTIONS.items():
        if figures := [figure for figure in summary.figures if figure.name in names]:
            yield title, figures


def baselines_of(figures: Iterable[messages.ProbeFigure]) -> list[str]:
    return sorted({name for figure in figures for name in figure.baselines})


def lacks_features(started: messages.Started, summary: messages.Summary) -> bool:
    return "features" in started.probe.probes and "features_gap" not in summary.metrics


def design_of(started: messages.Started) -> str:
    design = started.probe
    items = (
        f"{counted(design.item_count, 'item')} of up to {counted(design.operations, 'operation')}"
    )
    return f"{items}, seed {design.seed}"
