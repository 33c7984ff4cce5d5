"""Builds the blocks of a verdict on all three predictions."""

from driftloop import messages
from driftloop_server.present.document import Answer, Block, Caution, Document, Heading, Paragraph
from driftloop_server.present.results import general, losses
from driftloop_server.present.words import describe_usage, name_models
from driftloop_server.runs.run import PREDICTIONS

_FINDINGS = {
    messages.FINDING_SUPPORTS: "supports the thesis.",
    messages.FINDING_CONTRADICTS: "contradicts the thesis.",
}
_MEANINGS = {
    "right_from_text": "outputs predicted from the text",
    "right_from_code": "the same, from the code",
    "right_from_nothing": "the same, by guessing",
    "reading_gap": "text minus code",
    "transplant_from_text": "transplants right from the text",
    "transplant_from_code": "the same, from the code",
    "transplant_gap": "text minus code",
}


def document(summary: messages.VerdictSummary) -> Document:
    blocks: list[Block] = [*answers(summary), *map(Caution, summary.warnings)]
    blocks.append(Heading(title(summary)))
    shown = {name: summary.metrics[name] for name in _MEANINGS if name in summary.metrics}
    blocks.append(general.metric_table({general.VALUE: shown}, _MEANINGS.__getitem__, digits=2))
    if summary.HasField("losses"):
        blocks += [Heading(losses.TITLE), losses.cell_table(summary.losses)]
    for prediction in PREDICTIONS:
        if details := getattr(summary, prediction).details:
            blocks.append(Paragraph(f"On {prediction}: {' '.join(details)}"))
    if summary.usage.requests:
        blocks.append(Paragraph(f"Used {describe_usage(summary.usage)}"))
    return blocks


def title(summary: messages.VerdictSummary) -> str:
    name = name_models(messages.Started(model=summary.model))
    return f"{name}, on tasks of difficulty {summary.difficulty}" if summary.difficulty else name


def answers(summary: messages.VerdictSummary) -> list[Answer]:
    return [answer(prediction, getattr(summary, prediction)) for prediction in PREDICTIONS]


def answer_of(prediction: str, summary: messages.Summary) -> Answer:
    if summary.partial:  # a run file loses its summary when the next look begins
        reason = "It was stopped during a look, and is not in the chart. Repeat its command."
        return Answer(f"{prediction.capitalize()}: not finished.", [reason])
    return answer(prediction, summary.losses_verdict if prediction == "cycle" else summary.verdict)


def answer(prediction: str, verdict: messages.Verdict) -> Answer:
    finding = _FINDINGS.get(verdict.finding, "inconclusive.")
    return Answer(f"{prediction.capitalize()}: {finding}", [verdict.reason])


def describe_progress(summary: messages.VerdictSummary) -> str:
    """Says what the look that has just ended found."""
    prediction = summary.measured[-1]
    verdict = getattr(summary, prediction)
    return " ".join([answer(prediction, verdict).words, verdict.reason, *verdict.details])
