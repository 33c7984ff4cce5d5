"""Puts into sentences what the rule made of a comparison."""

from driftloop import messages
from driftloop_server.stats.difference import Comparison
from driftloop_server.stats.rule import Judgement, Standing, fewest_tasks


def describe_change(comparison: Comparison, metric: str) -> str:
    found = comparison.metrics[metric]
    return f"{metric} goes from {found.first:.2f} to {found.second:.2f}."


def describe_standing(
    name: str, comparison: Comparison | None, judgement: Judgement, margin: float
) -> str:
    """There is no `comparison` for a candidate that has finished no look."""
    if not comparison:
        return f"{name} has not been judged yet."
    losses = comparison.evidence.losses
    if judgement.lost_part:
        change = describe_change(comparison, judgement.lost_part)
        return f"{name} is worse, by more than the margin in one figure alone: {change}"
    if judgement.is_better:
        return f"{name} is better by more than chance, and gains {-losses.mean:.3f}."
    at_most = f"at most {judgement.loss_at_most:z.3f}"
    if comparison.evidence.with_errors:
        at_most += ", if the tasks on which only it met an error are lost"
    if judgement.standing is Standing.WORSE:
        return f"{name} is worse by more than chance: it loses {losses.mean:.3f}, and {at_most}."
    if judgement.standing is Standing.WITHIN_MARGIN:
        if comparison.evidence.is_unchanged:
            return f"{name} has the same weights, and the same {comparison.metric} on each task."
        return f"{name} loses {at_most}, which is within the margin of {margin:g}."
    if judgement.is_at_floor:
        return f"{name} loses {at_most}."
    return f"{name} is undecided: it loses {at_most}, and the margin is {margin:g}."


def describe_too_few(comparison: Comparison, judgement: Judgement, margin: float) -> str:
    """Returns "" unless the candidate is undecided, and could not have passed."""
    fewest = fewest_tasks(margin)
    if judgement.standing is Standing.UNDECIDED and len(comparison.evidence.losses.scores) < fewest:
        return f"Fewer than {fewest:,} tasks cannot certify that margin."
    return ""


def describe_floor(comparison: Comparison) -> str:
    return (
        f"The baseline has only {comparison.evidence.left_to_lose:.2f} to lose, which is less than "
        "twice the margin, so a model that always fails would be nearly as good. Use easier tasks, "
        "fewer cycles or a smaller margin."
    )


def describe_scope(started: messages.Started) -> str:
    """Says which tasks a finding is about."""
    task_set = started.task_set
    if task_set.HasField("generate"):
        level = task_set.generate.difficulty
        source = (
            f"the generator's tasks at difficulty {level}" if level else "the generator's tasks"
        )
        return f"This is about {source}, with its operations balanced."
    if task_set.file.name:
        return f"This is about tasks like those of {task_set.file.name}."
    return "This is about tasks like those that were run."
