"""Builds the blocks of the table of losses."""

from driftloop import messages
from driftloop_server.present.document import Answer, Blocks, Column, Heading, Table
from driftloop_server.present.words import interval

QUESTION = "Do round trips lose more in reading code?"
TITLE = "The share of facets that one step loses"
_ANSWERS = {messages.FINDING_SUPPORTS: "Yes.", messages.FINDING_CONTRADICTS: "No."}
_UNMEASURED = "not measured"


def blocks(summary: messages.Summary) -> Blocks:
    if summary.HasField("losses"):
        yield Heading(TITLE)
        yield cell_table(summary.losses)
        yield effect_table(summary.losses)
        yield unknown_table(summary.losses)


def answer(summary: messages.Summary) -> Answer:
    verdict = summary.losses_verdict
    return Answer(_ANSWERS.get(verdict.finding, "Inconclusive."), [verdict.reason], QUESTION)


def cell_table(losses: messages.LossTable) -> Table:
    table = Table("", Column("", "faint"), "to code [95%]", Column("", "faint"), "to text [95%]")
    rows = {"from text": ("write", "paraphrase"), "from code": ("rewrite", "describe")}
    for source, (to_code, to_text) in rows.items():
        code, text = (getattr(losses, name).loss for name in (to_code, to_text))
        table.add(source, to_code, _shown(code), to_text, _shown(text))
    effects = losses.row_effect_to_code, losses.row_effect_to_text
    table.add("difference", "", _shown(effects[0]), "", _shown(effects[1]))
    table.add("tasks", "", str(effects[0].count), "", str(effects[1].count))
    return table


def effect_table(losses: messages.LossTable) -> Table:
    table = Table("", "value [95%]", Column("", "meanings"))
    for name, meaning in (
        ("row_effect", "reading code minus reading text"),
        ("column_effect", "writing text minus writing code"),
        ("writer_solves", "tasks on which a text is judged"),
        ("signature_loss", "lost on those with no text at all"),
    ):
        table.add(name, _shown(getattr(losses, name)), meaning)
    return table


def unknown_table(losses: messages.LossTable) -> Table:
    """Lists the steps that had replies which prove nothing."""
    table = Table("left out", "copies, or failed without a quote", "cut short or errors")
    for name in ("write", "paraphrase", "rewrite", "describe"):
        cell = getattr(losses, name)
        if cell.copied or cell.unfinished:
            table.add(name, f"{cell.copied:.0%}", f"{cell.unfinished:.0%}")
    return table


def _shown(estimate: messages.Estimate) -> str:
    return interval(estimate) if estimate.count else _UNMEASURED
