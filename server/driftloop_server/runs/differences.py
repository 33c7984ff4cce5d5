"""Finds what keeps two runs from being measurements of the same thing."""

import hashlib
from collections.abc import Iterator

from driftloop_server.core.words import first_few
from driftloop_server.runs.run import Kind, RunRecord
from driftloop_server.runs.settings import Vary, find_mismatches


def differences(first: RunRecord, second: RunRecord, vary: Vary | None = None) -> str:
    """Says how two runs differ in kind, design or tasks, or returns "" if they do not."""
    if first.kind != second.kind:
        return f"{first.name} is of the kind {first.kind}, and {second.name} of {second.kind}"
    mismatches = list(find_mismatches(first, second, vary=vary))
    settings, tasks = [each.phrase for each in mismatches], list(_task_differences(first, second))
    if first.started.language != second.started.language:
        # The prompts and the tasks then differ too, which says no more.
        return next(each for each in settings if each.startswith("the language"))
    freed_by = {each.varied_by for each in mismatches}
    if len(freed_by) == 1 and None not in freed_by and not (vary or tasks):
        return f"{'; '.join(settings)}. If that is the question, add --vary {freed_by.pop()}"
    return "; ".join([*settings, *tasks])


def _task_differences(first: RunRecord, second: RunRecord) -> Iterator[str]:
    is_swept = first.started.looks or second.started.looks
    if is_swept and first.started.tasks_sha256 == second.started.tasks_sha256:
        return  # a sweep's runs stop at different looks
    one, other = _tasks(first), _tasks(second)
    changed = {id_ for id_ in one.keys() & other.keys() if one[id_] != other[id_]}
    noun = "tasks" if first.kind == Kind.CYCLE else "items"
    for ids, problem in (
        (one.keys() - other.keys(), f"only {first.name} ran"),
        (other.keys() - one.keys(), f"only {second.name} ran"),
        (changed, "content differs in"),
    ):
        if ids:
            yield f"{problem} the {noun} {first_few(sorted(ids))}"


def _tasks(run: RunRecord) -> dict[str, object]:
    """Returns the content of each task or item that was run, by name.

    An RTCE item is named by its text, since its id depends on the order of a file.
    """
    items = (run.items[key.item_id] for key in run.attempts)
    return {
        **{f"{item.codec} {item.input!r}": item.encoding for item in items},
        **{id_: (item.task, item.input, [*item.outputs]) for id_, item in run.probed.items()},
        **{
            id_: hashlib.sha256(checked.task.SerializeToString(deterministic=True)).digest()
            for id_, checked in run.tasks.items()
            if not checked.set_aside_reason
        },
    }
