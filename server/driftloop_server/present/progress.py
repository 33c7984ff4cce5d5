"""Says how far a run has come, how fast it goes and how long it has left."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from driftloop import messages
from driftloop_server.core.words import counted, describe_duration
from driftloop_server.experiments.cost import guess_tokens
from driftloop_server.runs.chains import chain_id
from driftloop_server.runs.ids import ChainId

_WINDOW_SECONDS = 60
_SETTLING_SECONDS = 5  # before which a rate is too rough to give a time
_FRAME_TOKENS = 100  # of a prompt's own words and its template, and of a reply's preamble
_FIRST_GUESS_WEIGHT = 8  # in steps or chains, against those that have been seen
_SHARE_OF_STEPS = 0.7  # that a chain takes before it fails or repeats itself, at a first guess


class Progress(NamedTuple):
    """`tokens_left` is for the replies that have not come yet, if that can be guessed."""

    description: str
    unit: str = ""
    done: int = 0
    total: int | None = None
    tokens_left: float | None = None

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.description, self.unit]))


@dataclass
class Counts:
    """These count what a run has streamed so far.

    Attributes:
        events: The events, by their kind.
        replies: The replies that were made for this call, and so came from no cache or file.
        tokens: Theirs, with their prompts'.
        open_steps: The written steps of each chain that has not ended.
        guessed_tokens: The sum over tasks of the tokens that one step may take.
    """

    events: Counter[str | None] = field(default_factory=Counter)
    written_steps: int = 0
    set_aside_tasks: int = 0
    omitted_chains: int = 0
    questions: int = 0
    replies: int = 0
    tokens: int = 0
    guessed_tokens: int = 0
    open_steps: Counter[ChainId] = field(default_factory=Counter)

    def add(self, event: messages.Event) -> None:
        kind = event.WhichOneof("event")
        self.events[kind] += 1
        if event.step.index > 0:  # step 0 is the task's own text or code
            self.written_steps += 1
            self.open_steps[chain_id(event.step)] += 1
        elif kind in ("chain_finished", "chain_error"):
            del self.open_steps[chain_id(getattr(event, kind))]
        elif kind == "task":
            self._add_task(event.task)
        for holder in (event.step, event.prediction, event.pilot_answer, event.attempt):
            made = holder.generation
            if made.prompt_tokens and not made.cached:
                self.replies += 1
                self.tokens += made.prompt_tokens + made.reply_tokens + made.reasoning_tokens

    def _add_task(self, checked: messages.TaskChecked) -> None:
        task = checked.task
        self.guessed_tokens += _FRAME_TOKENS + guess_tokens(task.context + task.code + task.text)
        self.set_aside_tasks += bool(checked.set_aside_reason)
        self.omitted_chains += checked.omitted_chains
        self.questions += 3 * len(checked.asked_tests) - len(checked.unguessed_tests)


class _Moment(NamedTuple):
    seconds: float
    tokens: float
    done: int


class Pace:
    """A pace is given the run's progress now and then, and says how fast that is."""

    def __init__(self) -> None:
        self._moments = deque[_Moment]()
        self._first: _Moment | None = None

    def describe(self, seconds: float, now: Progress, counts: Counts, processed: float) -> str:
        """`processed` counts the tokens of local models, with those of replies under way."""
        moment = _Moment(seconds, max(processed, counts.tokens), now.done)
        if not self._first or moment.done < self._first.done:
            self._first = moment
        if len(self._moments) == 1 and moment.tokens == self._moments[0].tokens:
            self._moments.clear()  # the model has not begun, and loading it is not its speed
        self._moments.append(moment)
        while len(self._moments) > 2 and self._moments[1].seconds < seconds - _WINDOW_SECONDS:
            self._moments.popleft()
        earlier, parts, left = self._moments[0], [], None
        if moment.tokens > earlier.tokens and seconds > earlier.seconds:
            rate = (moment.tokens - earlier.tokens) / (seconds - earlier.seconds)
            parts.append(f"{rate:,.0f} tokens/s")
            if now.tokens_left is not None and seconds >= earlier.seconds + _SETTLING_SECONDS:
                left = max(0, now.tokens_left - (moment.tokens - counts.tokens)) / rate
        if left is None and now.total and (done := now.done - self._first.done):
            left = (now.total - now.done) * (seconds - self._first.seconds) / done
        if left is not None:
            parts.append(f"{describe_duration(left)} left")
        return ", ".join(parts)


def before_start(counts: Counts) -> Progress:
    if counts.events["pilot_started"] or counts.events["pilot_answer"]:
        return Progress(f"Pilot: {counted(counts.events['pilot_answer'], 'answer')}")
    return Progress("Loading")


def count_events(started: messages.Started, counts: Counts) -> Progress:
    return Progress(f"Running, {counted(counts.events.total(), 'event')}")


def count_chains(started: messages.Started, counts: Counts) -> Progress:
    upcoming = started.looks[counts.events["look"] :]
    tasks = upcoming[0] if upcoming else started.task_count
    seen, answers = max(1, counts.events["task"]), counts.events["prediction"]
    replies_left = max(0, counts.questions * started.repeats * tasks / seen - answers)
    guess = counts.guessed_tokens / seen
    a_reply = (counts.tokens + _FIRST_GUESS_WEIGHT * guess) / (counts.replies + _FIRST_GUESS_WEIGHT)
    if started.only_questions:
        description, begun = counted(answers, "answer"), counts.events["task"]
        return Progress(description, "tasks begun:", begun, tasks, replies_left * a_reply)
    done = counts.events["chain_finished"] + counts.events["chain_error"]
    total = (tasks - counts.set_aside_tasks) * started.chains_per_task - counts.omitted_chains
    replies_left += _guess_steps_left(started, counts, done, total)
    description = counted(counts.written_steps, "step")
    return Progress(description, "chains:", done, total, replies_left * a_reply)


def _guess_steps_left(started: messages.Started, counts: Counts, done: int, total: int) -> float:
    """Short chains end first, so those that have ended count for no more than their share."""
    longest = 2 if started.only_losses else 2 * started.cycles + 0.5
    length = max(2, _SHARE_OF_STEPS * longest)
    if done:
        seen = (counts.written_steps - counts.open_steps.total()) / done
        length += (seen - length) * done / max(done, total)
    unbegun = max(0, total - done - len(counts.open_steps))
    return unbegun * length + sum(max(1, length - taken) for taken in counts.open_steps.values())


def count_attempts(started: messages.Started, counts: Counts) -> Progress:
    return Progress("", "Answers:", counts.events["attempt"], started.inversion.attempt_count)


def count_items(started: messages.Started, counts: Counts) -> Progress:
    return Progress("", "Items:", counts.events["probed"], started.probe.item_count)


def count_families(started: messages.Started, counts: Counts) -> Progress:
    return Progress("", "Families:", counts.events["transplanted"], started.probe.item_count)
