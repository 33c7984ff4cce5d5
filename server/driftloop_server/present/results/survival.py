"""Says how many functions kept their behaviour, and finds the loss that best shows the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from driftloop import messages
from driftloop_server.core.language import Unusable
from driftloop_server.core.words import counted
from driftloop_server.experiments.cycle import metrics
from driftloop_server.experiments.cycle.scoring import Chain
from driftloop_server.present.document import Answer, Blocks, Heading, Listing, Paragraph
from driftloop_server.present.words import enum_words
from driftloop_server.runs.conversion import from_message
from driftloop_server.runs.ids import ChainId, Modality
from driftloop_server.runs.records import describe_failure, format_call
from driftloop_server.runs.run import RunRecord

QUESTION = "Did the functions keep their behaviour?"
_LONGEST_TEXT = 600
_MOST_LINES = 12


@dataclass(frozen=True)
class LossView:
    facet: str
    step: messages.Step
    call: str
    outcome: str


@dataclass(frozen=True)
class FailedProgram:
    """This is a chain's first program that failed, with the text that it was written from."""

    task: messages.Task
    run: str
    key: ChainId
    text: str
    loss: LossView


def answers(run: RunRecord) -> Iterator[Answer]:
    """Yields none if the run has no finished cycle.

    A function counts as kept only if every one of its chains from that start was.
    """
    if list_cycles(run) and not run.comparable_tasks:
        reason = "Short chains end first, so those that have ended are no fair sample."
        yield Answer("The run is not finished, so it has no answer yet.", [reason])
        return
    from_code, from_text = (_gather(run, start) for start in (Modality.CODE, Modality.TEXT))
    if not (from_code or from_text):
        return
    trips = counted(run.started.cycles, "round trip")
    if run.started.repeats > 1:
        trips += f", in all {run.started.repeats} repeats"
    main = from_code or from_text
    kept = [id_ for id_, chains in main.items() if all(map(metrics.survives, chains))]
    share, reasons = f"{len(kept)} of {counted(len(main), 'function')}", []
    if from_code:
        words = f"{share} kept {'its' if len(main) == 1 else 'their'} behaviour through {trips}."
    else:
        words = f"{share} came out right from the text, and stayed right through {trips}."
    if failed := len(_list_errors(run, Modality.CODE if from_code else Modality.TEXT)):
        reasons.append(f"{failed} more could not be measured, because of an error.")
    if weak := sum(run.tasks[id_].task.test_strength.weak for id_ in kept):
        reasons.append(f"Tests are weak for {weak} of those, so a wrong program may pass.")
    reasons += _explain_losses([chains for id_, chains in main.items() if id_ not in kept])
    if from_text:
        written = sum(all(chain.passed[0] for chain in chains) for chains in from_text.values())
        stayed = sum(all(map(metrics.survives, chains)) for chains in from_text.values())
        text = f"From the text, {written} of {len(from_text)} came out right at first"
        reasons.append(f"{text}, and {stayed} stayed right." if from_code else f"{text}.")
    yield Answer(words, reasons)


def show_one_loss(run: RunRecord) -> Blocks:
    if not (found := choose_loss(run)):
        return
    step, task = found.loss.step, found.task
    when = f"on round trip {step.cycle}" if step.index > 1 else "at the first step"
    source = " from its text" if found.key.start is Modality.TEXT else ""
    yield Heading(f"One that was lost{source}: {task.id}, {when}")
    if task.HasField("defined_at"):
        yield Paragraph(f"It is at {task.defined_at.file}:{task.defined_at.line}.")
    if found.text:
        is_the_models = step.index > 1 or found.key.start is Modality.CODE
        yield Paragraph("The model described it so:" if is_the_models else "Its text is:")
        text = " ".join(found.text.split())
        yield Paragraph(f"  {text[:_LONGEST_TEXT]}{'...' if len(text) > _LONGEST_TEXT else ''}")
    yield Paragraph(
        "The program that it wrote from that fails:" if found.loss.call else "Then came:"
    )
    lines = [line for line in found.loss.call.splitlines() if line.strip()]
    if len(lines) > _MOST_LINES:
        lines = ["...", *lines[-_MOST_LINES:]]
    yield Listing([f"  {line}" for line in (*lines, found.loss.outcome)])


def choose_loss(run: RunRecord) -> FailedProgram | None:
    """Prefers a chain from code, which began right, and a program that gave a wrong value."""

    def rank(key: ChainId) -> tuple[bool, bool, bool]:
        is_marked = bool(run.tasks[key.task_id].task.marks)
        return key.start is not Modality.CODE, run.chains[key].HasField("failure"), is_marked

    lost = (key for key in list_cycles(run) if run.chains[key].losses)
    failures = (find_failure(run, key) for key in sorted(lost, key=rank))
    best = None
    for found in filter(None, failures):
        best = best or found
        if rank(found.key) != rank(best.key):
            break
        if found.loss.outcome.startswith("returned"):
            return found
    return best


def list_cycles(run: RunRecord, start: Modality | None = None) -> list[ChainId]:
    unjudged = run.unjudged
    cycles = (key for key in run.chains if key.route.is_a_cycle and key.task_id not in unjudged)
    return sorted(key for key in cycles if start in (None, key.start))


def find_failure(run: RunRecord, key: ChainId) -> FailedProgram | None:
    """Returns None for a chain that lost nothing, or that was lost to a copy."""
    losses = run.chains[key].losses
    if not losses or is_lost_to_a_copy(run, key):
        return None
    task, steps = run.tasks[key.task_id].task, run.steps[key][: losses[0].index + 1]
    texts = [step.content for step in steps if step.modality == messages.MODALITY_TEXT]
    loss = loss_view(losses[0], steps[-1], task)
    return FailedProgram(task, run.name, key, texts[-1] if texts else "", loss)


def is_lost_to_a_copy(run: RunRecord, key: ChainId) -> bool:
    return metrics.is_lost_to_a_copy(from_message(Chain, run.chains[key]))


def loss_view(loss: messages.Loss, step: messages.Step, task: messages.Task) -> LossView:
    if not step.HasField("execution"):
        outcome = f"no program: {enum_words(messages.Status, step.status)}"
        return LossView(loss.facet, step, "", outcome)
    result = step.execution.tests[loss.test]
    test = task.tests[loss.test]
    outcome = describe_failure(test, result.detail) or enum_words(messages.Status, result.status)
    return LossView(loss.facet, step, format_call(test, task.entry_point), outcome)


def _gather(run: RunRecord, start: Modality) -> dict[str, list[Chain]]:
    by_task = defaultdict[str, list[Chain]](list)
    counting = set(run.comparable_tasks) - _list_errors(run, start)
    for key in list_cycles(run, start):
        if key.task_id in counting:
            by_task[key.task_id].append(from_message(Chain, run.chains[key]))
    return by_task


def _list_errors(run: RunRecord, start: Modality) -> set[str]:
    """Lists the tasks of which a cycle from that start ended in an error."""
    keys = (key for key in run.errors if key.route.is_a_cycle and key.start is start)
    return {*run.unjudged, *(key.task_id for key in keys if key not in run.chains)}


def _explain_losses(lost: list[list[Chain]]) -> Iterator[str]:
    """Counts the functions that were lost although no program of theirs ever failed a test."""
    causes = Counter[str]()
    for chains in lost:
        broken = [chain for chain in chains if not metrics.survives(chain)]
        if all(map(metrics.is_lost_to_a_copy, broken)):
            causes["had a description that copies the code"] += 1
        elif all(map(_was_only_cut_short, broken)):
            causes["only ran into the limit on tokens"] += 1
    if causes:
        parts = " and ".join(f"{count} {cause}" for cause, count in causes.items())
        yield f"Of those lost, {parts}."


def _was_only_cut_short(chain: Chain) -> bool:
    """A program that ran has a size, so the sizes show whether the first that is lost did."""
    passing = [*chain.passed, False].index(False)
    return chain.failure is Unusable.TRUNCATED and len(chain.nodes) <= passing
