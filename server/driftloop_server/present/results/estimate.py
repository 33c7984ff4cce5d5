"""Builds the document of a dry run, which says what the run would use."""

from driftloop import messages
from driftloop_server.present.document import Answer, Column, Document, Table


def document(estimate: messages.CostEstimate) -> Document:
    table = Table("", Column("estimate", "right"), Column("", "meanings"))
    for name, count, meaning in (
        ("requests", estimate.requests, "fewer if chains fail or reach a fixed point"),
        ("prompt tokens", estimate.prompt_tokens, ""),
        ("reply tokens", estimate.reply_tokens, "a model that explains itself writes more"),
        ("total tokens", estimate.prompt_tokens + estimate.reply_tokens, "without reasoning"),
        ("total at most", estimate.most_tokens, "if every reply reaches --max-tokens"),
        ("reasoning at most", estimate.most_reasoning_tokens, "on top, if the model thinks"),
    ):
        table.add(name, f"{count:,.0f}", meaning)
    return [Answer("Dry run: the run can start. No model was asked."), table]
