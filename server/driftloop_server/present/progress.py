"""Says how far a run has come, for its progress bar."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from driftloop import messages
from driftloop_server.core.words import counted


class Progress(NamedTuple):
    description: str
    done: int = 0
    total: int | None = None


@dataclass
class Counts:
    """These count what a run has streamed so far. `events` counts them by their kind."""

    events: Counter[str | None] = field(default_factory=Counter)
    written_steps: int = 0
    set_aside_tasks: int = 0
    omitted_chains: int = 0
    tokens: int = 0

    def add(self, event: messages.Event) -> None:
        self.events[event.WhichOneof("event")] += 1
        if event.step.index > 0:  # step 0 is the task's own text or code
            self.written_steps += 1
        if event.task.set_aside_reason:
            self.set_aside_tasks += 1
        self.omitted_chains += event.task.omitted_chains
        for made in (event.step.generation, event.prediction.generation):
            self.tokens += made.prompt_tokens + made.reply_tokens + made.reasoning_tokens


def before_start(counts: Counts) -> Progress:
    if counts.events["pilot_started"] or counts.events["pilot_answer"]:
        return Progress(f"Pilot: {counted(counts.events['pilot_answer'], 'answer')}")
    return Progress("Loading")


def count_events(started: messages.Started, counts: Counts) -> Progress:
    return Progress(f"Running, {counted(counts.events.total(), 'event')}")


def count_chains(started: messages.Started, counts: Counts) -> Progress:
    parts = [counted(counts.written_steps, "step")]
    if (answers := counts.events["prediction"]) or started.only_questions:
        parts.append(counted(answers, "answer"))
    if counts.tokens:
        parts.append(f"{counts.tokens:,} tokens")
    done = counts.events["chain_finished"] + counts.events["chain_error"]
    upcoming = started.looks[counts.events["look"] :]
    tasks = upcoming[0] if upcoming else started.task_count
    if started.only_questions:
        return Progress(f"{', '.join(parts[1:])}, tasks begun:", counts.events["task"], tasks)
    total = (tasks - counts.set_aside_tasks) * started.chains_per_task - counts.omitted_chains
    return Progress(f"{', '.join(parts)}, chains finished:", done, total)


def count_attempts(started: messages.Started, counts: Counts) -> Progress:
    return Progress("Answers:", counts.events["attempt"], started.inversion.attempt_count)


def count_items(started: messages.Started, counts: Counts) -> Progress:
    return Progress("Items:", counts.events["probed"], started.probe.item_count)


def count_families(started: messages.Started, counts: Counts) -> Progress:
    return Progress("Families:", counts.events["transplanted"], started.probe.item_count)
