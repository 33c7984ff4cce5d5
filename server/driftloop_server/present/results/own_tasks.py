"""Builds the document that says what came of each of a user's own functions."""

import statistics
from collections import defaultdict

from driftloop_server.core.words import counted
from driftloop_server.own_code.making import Coverage
from driftloop_server.present.document import (
    Answer,
    Block,
    Document,
    Heading,
    Listing,
    Paragraph,
    Table,
)


def document(found: Coverage, since: str | None) -> Document:
    blocks: list[Block] = [Answer(headline(found, since))]
    if found.tasks:
        blocks.append(Paragraph(_describe_strength(found)))
    if found.skipped:
        blocks += [Heading("Skipped"), Listing(_list_skipped(found))]
    weak = Table("weak task", "tests", "branches taken", "mutants caught")
    for task in found.tasks:
        if (strength := task.test_strength) and strength.weak:
            shares = f"{strength.branch_coverage:.0%}", f"{strength.mutation_score:.0%}"
            weak.add(task.id, str(len(task.tests)), *shares)
    if weak.rows:
        advice = "More examples would help these. --skip-weak leaves them out of a study."
        blocks += [weak, Paragraph(advice)]
    if marked := [f"  {task.id} ({', '.join(task.marks)})" for task in found.tasks if task.marks]:
        blocks += [Heading("Thin wrappers and deprecated names, which come last"), Listing(marked)]
    return blocks


def headline(found: Coverage, since: str | None) -> str:
    figures = totals(found)
    if since is not None and not figures["functions"]:
        return f"No public function or method differs from {since}."
    which = "public functions and methods"
    if since is not None:
        which += f" that differ from {since}"
    return (
        f"{len(found.tasks)} of the {figures['functions']} {which} became tasks, with "
        f"{figures['covered_lines']} of their {counted(int(figures['lines']), 'line')}."
    )


def totals(found: Coverage) -> dict[str, float]:
    tasks, lines = found.tasks, found.line_counts
    figures: dict[str, float] = {
        "functions": len(lines),
        "task_count": len(tasks),
        "lines": sum(lines.values()),
        "covered_lines": sum(lines[task.id] for task in tasks),
    }
    if strengths := [task.test_strength for task in tasks if task.test_strength]:
        caught = sum(each.mutation_score * each.mutants for each in strengths)
        figures["weak_count"] = sum(each.weak for each in strengths)
        figures["median_tests"] = statistics.median(len(task.tests) for task in tasks)
        figures["branch_coverage"] = statistics.fmean(each.branch_coverage for each in strengths)
        figures["mutation_score"] = caught / max(1, sum(each.mutants for each in strengths))
    return figures


def _describe_strength(found: Coverage) -> str:
    figures = totals(found)
    text = (
        f"They have a median of {figures['median_tests']:g} tests, which take "
        f"{figures['branch_coverage']:.0%} of branches and catch {figures['mutation_score']:.0%} "
        f"of mutants. Weak tasks: {figures['weak_count']}."
    )
    if undocumented := sum(not task.has_text for task in found.tasks):
        text += f" Without a docstring, and so with only the chain from code: {undocumented}."
    return text


def _list_skipped(found: Coverage) -> list[str]:
    """Gives each reason once, before the functions that have it."""
    by_reason = defaultdict[str, list[str]](list)
    for each in found.skipped:
        place = f"{each.defined_at.file}:{each.defined_at.line}"
        by_reason[each.reason].append(f"    {each.id} ({place})")
    return [
        line
        for reason, names in by_reason.items()
        for line in (f"  {reason[0].upper()}{reason[1:]}.", *names)
    ]
