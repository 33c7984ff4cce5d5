"""Builds the document that says what came of each of a user's own functions."""

import statistics
from collections.abc import Sequence

from driftloop_server.core.task import Task
from driftloop_server.core.words import counted
from driftloop_server.own_code.making import Skipped
from driftloop_server.present.document import (
    Answer,
    Block,
    Document,
    Heading,
    Listing,
    Paragraph,
    Table,
)


def document(tasks: Sequence[Task], skipped: Sequence[Skipped]) -> Document:
    blocks: list[Block] = []
    if skipped:
        lines = [
            f"  {each.id} ({each.defined_at.file}:{each.defined_at.line}): {each.reason}."
            for each in skipped
        ]
        blocks += [Heading("Skipped"), Listing(lines)]
    weak = Table("weak task", "tests", "branches taken", "mutants caught")
    for task in tasks:
        if (strength := task.test_strength) and strength.weak:
            shares = f"{strength.branch_coverage:.0%}", f"{strength.mutation_score:.0%}"
            weak.add(task.id, str(len(task.tests)), *shares)
    if weak.rows:
        advice = "More examples would help these. --skip-weak leaves them out of a study."
        blocks += [weak, Paragraph(advice)]
    return [*blocks, Answer(headline(tasks, skipped))]


def headline(tasks: Sequence[Task], skipped: Sequence[Skipped]) -> str:
    line = f"{len(tasks)} of {counted(len(tasks) + len(skipped), 'public function')} became tasks"
    if not tasks:
        return f"{line}."
    found = totals(tasks, skipped)
    return (
        f"{line}, with a median of {found['median_tests']:g} tests. Those take "
        f"{found['branch_coverage']:.0%} of branches and catch {found['mutation_score']:.0%} "
        f"of mutants. Weak tasks: {found['weak_count']}."
    )


def totals(tasks: Sequence[Task], skipped: Sequence[Skipped]) -> dict[str, float]:
    found: dict[str, float] = {"functions": len(tasks) + len(skipped), "task_count": len(tasks)}
    if strengths := [task.test_strength for task in tasks if task.test_strength]:
        caught = sum(each.mutation_score * each.mutants for each in strengths)
        found["weak_count"] = sum(each.weak for each in strengths)
        found["median_tests"] = statistics.median(len(task.tests) for task in tasks)
        found["branch_coverage"] = statistics.fmean(each.branch_coverage for each in strengths)
        found["mutation_score"] = caught / max(1, sum(each.mutants for each in strengths))
    return found
