"""Arranges the events of a run for look-up."""

from dataclasses import dataclass, field
from enum import StrEnum

from driftloop import messages
from driftloop_server.runs.conversion import from_message
from driftloop_server.runs.ids import ChainId, QuestionId, TrialId
from driftloop_server.runs.message_lists import MessageLists, Messages
from driftloop_server.runs.places import Place, locate

FORMAT_VERSION = 1
PREDICTIONS = "behaviour", "representation", "cycle"  # a verdict has a run for each, in this order


class Kind(StrEnum):
    """These experiments have events that are checked against each other when a run is read."""

    CYCLE = "cycle"
    RTCE = "rtce"
    PROBE = "probe"
    TRANSPLANT = "transplant"


@dataclass
class RunRecord:
    """A run holds the events of one run file.

    A cycle has tasks, steps, chains and predictions. Where a resumed run asked a question again,
    the last prediction counts, and `statuses` has its status. RTCE has items, and attempts in the
    order of rounds. A sweep's candidate has what was `replayed`, by baseline and task. A
    sweep's run has its last finished `look`, and the tasks that were `looked_at` by then.

    Any other experiment has `other_events`. While a run `is_in_pilot`, its `started` is that of
    the event `pilot_started`. `places` has the place of each event that is no error.
    """

    name: str
    started: messages.Started = field(default_factory=messages.Started)
    tasks: Messages[str, messages.TaskChecked] = field(
        default_factory=lambda: Messages(messages.TaskChecked)
    )
    test_counts: dict[str, int] = field(default_factory=dict)
    steps: MessageLists[ChainId, messages.Step] = field(
        default_factory=lambda: MessageLists(messages.Step)
    )
    chains: dict[ChainId, messages.ChainFinished] = field(default_factory=dict)
    errors: dict[ChainId, messages.ChainError] = field(default_factory=dict)
    set_aside: dict[str, str] = field(default_factory=dict)
    asked_tests: dict[str, list[int]] = field(default_factory=dict)
    unguessed_tests: dict[str, list[int]] = field(default_factory=dict)
    omitted_chains: dict[str, int] = field(default_factory=dict)
    predictions: MessageLists[QuestionId, messages.Prediction] = field(
        default_factory=lambda: MessageLists(messages.Prediction)
    )
    statuses: dict[QuestionId, "messages.Status.ValueType"] = field(default_factory=dict)
    items: dict[str, messages.Item] = field(default_factory=dict)
    attempts: MessageLists[TrialId, messages.Attempt] = field(
        default_factory=lambda: MessageLists(messages.Attempt)
    )
    probed: dict[str, messages.Probed] = field(default_factory=dict)
    transplanted: list[messages.Transplanted] = field(default_factory=list)
    replayed: dict[str, dict[str, messages.Replayed]] = field(default_factory=dict)
    look: messages.Look = field(default_factory=messages.Look)
    looked_at: list[str] = field(default_factory=list)
    summary: messages.Summary = field(default_factory=messages.Summary)
    last_reply_time: str = ""
    is_in_pilot: bool = False
    has_quotes: bool = False  # some description shares code with its program
    pilot_answers: dict[QuestionId, messages.Prediction] = field(default_factory=dict)
    unused_tokens: int = 0  # of replies that ended in an error
    retried_tokens: int = 0  # of earlier tries at the replies that were kept
    places: set[Place] = field(default_factory=set)
    other_events: dict[Place, messages.Event] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return self.started.experiment

    @property
    def weights_id(self) -> str:
        """Names the model as `baseline_sha256` does."""
        return self.started.model.weights_sha256 + self.started.model.adapter_sha256

    @property
    def removes_quotes(self) -> bool:
        """Says by which rule the run goes on. In its pilot, it has no steps to agree with."""
        return self.started.removes_quotes or self.is_in_pilot

    @property
    def is_finished(self) -> bool:
        return bool(self.summary.ListFields()) and not self.summary.partial

    @property
    def unjudged(self) -> dict[str, str]:
        """Gives the reason for each task of which the sandbox could not judge a program."""
        errors = self.errors.items()
        return {key.task_id: error.reason for key, error in errors if error.sets_task_aside}

    @property
    def comparable_tasks(self) -> list[str]:
        """Lists the tasks that are a fair sample. Short chains finish first, so a part is none."""
        if self.is_finished and not self.looked_at:
            return list(self.tasks)
        return [id_ for id_ in self.looked_at if id_ in self.tasks]

    def is_noise_for(self, baseline: "RunRecord") -> bool:
        return self.started.model.other_rounding and self.weights_id == baseline.weights_id

    def has_answer(self, key: QuestionId) -> bool:
        return self.statuses.get(key, messages.STATUS_NOT_RUN) != messages.STATUS_NOT_RUN

    def has(self, event: messages.Event) -> bool:
        """Says whether a run that continues this one would repeat itself by recording the event."""
        if event.HasField("chain_finished"):  # a program near its time limit may now fare otherwise
            chain = event.chain_finished
            return self.chains.get(from_message(ChainId, chain)) == chain
        return locate(event) in self.places


def is_greedy(started: messages.Started) -> bool:
    """Says whether the run took a repeated step as proof of an orbit."""
    return started.HasField("sampling") and not (
        started.sampling.temperature or started.runs_every_cycle
    )
