"""Defines a study: which chains to run and which questions to ask, on which tasks."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.language import Masking
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task
from driftloop_server.runs.ids import ChainId, Modality, Route

_CONTROLS = (
    (Modality.TEXT, Route.SAME_MODALITY),
    (Modality.CODE, Route.SAME_MODALITY),
    (Modality.TEXT, Route.PARAPHRASE),
    (Modality.TEXT, Route.SIGNATURE_ONLY),
)
_ACROSS_LANGUAGES = (Modality.CODE, Route.CROSS_LANGUAGE), (Modality.CODE, Route.TRANSLATION)


class Job(StrEnum):
    """The table of losses measures four kinds of step, and checks its writer with two more."""

    WRITE = "write"
    PARAPHRASE = "paraphrase"
    REWRITE = "rewrite"
    DESCRIBE = "describe"
    SOLVE = "solve"  # the writer's program from the task's own text
    GUESS = "guess"  # the writer's program from an empty text


@dataclass(frozen=True, kw_only=True)
class Study:
    """A study says which chains to run on which tasks.

    A field is read from the request, and recorded in `started`, under its own name.

    Attributes:
        questions: The verdict's questions are asked.
        only_questions: They are asked, and no chain is run.
        asks_in_prose: Half of the tasks are asked in a second frame.
        examples_removed: Each task also gets a chain from its text without worked examples.
        only_losses: Only the chains of the table of losses run, in place of the cycles.
        has_writer: A model was named to judge the texts of that table.
        has_describer: Another model writes the texts.
        via: The language through which each task also gets two chains, if any.
        set_aside: The reason for each task that is known to be unfit.
        asked_tests: The tests that a recorded run asked of each task, which are not chosen anew.
        unguessed_tests: Those of them that it did not ask with no function shown.
        looks: How many tasks have been run at each look that is planned.
        until_failure: The tasks whose cycles end at the first program that fails.
        partial: Some tasks are missing, because the run was cut short.
    """

    tasks: Collection[Task]
    starts: Sequence[Modality] = tuple(Modality)
    repeats: int = 1
    cycles: int = 3
    controls: bool = False
    questions: bool = False
    only_questions: bool = False
    asks_in_prose: bool = False
    examples_removed: bool = False
    only_losses: bool = False
    has_writer: bool = False
    has_describer: bool = False
    via: str = ""
    masking: Masking = Masking.FUNCTIONS
    parallel: int = 32
    set_aside: Mapping[str, str] = field(default_factory=dict)
    asked_tests: Mapping[str, Sequence[int]] = field(default_factory=dict)
    unguessed_tests: Mapping[str, Sequence[int]] = field(default_factory=dict)
    looks: Sequence[int] = ()
    until_failure: Container[str] = ()
    partial: bool = False

    @property
    def language(self) -> str:
        return next((task.language for task in self.tasks), DEFAULT_LANGUAGE)

    def chain_ids(self, task_id: str) -> list[ChainId]:
        if self.only_questions:
            return []
        cycle = Route.UNTIL_FAILURE if task_id in self.until_failure else Route.CYCLE
        ways = [] if self.only_losses else [(start, cycle) for start in self.starts]
        if self.controls:
            ways += _CONTROLS
        if self.examples_removed:
            ways.append((Modality.TEXT, Route.WITHOUT_EXAMPLES))
        if self.via:
            ways += _ACROSS_LANGUAGES
        ways += self.loss_ways().values()
        return [
            ChainId(task_id, start, repeat, route)
            for start, route in dict.fromkeys(ways)
            for repeat in range(self.repeats)
        ]

    def list_chains(self, task: Task) -> list[ChainId]:
        """Lists the chains that the task gets. Without a text, those are the ones from code."""
        chains = self.chain_ids(task.id)
        return chains if task.has_text else [c for c in chains if c.start is Modality.CODE]

    def loss_ways(self) -> dict[Job, tuple[Modality, Route]]:
        """Returns the chain that begins with each job, or nothing if there is no table of losses.

        Beside the controls, only a writer of its own takes further chains.
        """
        if not (self.controls or self.only_losses):
            return {}
        text, code, is_alone = Modality.TEXT, Modality.CODE, self.only_losses
        write = text, Route.WITHOUT_EXAMPLES if is_alone or self.examples_removed else Route.CYCLE
        ways = {
            Job.WRITE: write,
            Job.PARAPHRASE: (text, Route.PARAPHRASE),
            Job.REWRITE: (code, Route.REWRITE if is_alone else Route.SAME_MODALITY),
            Job.DESCRIBE: (code, Route.WRITER_DESCRIPTION if is_alone else Route.CYCLE),
            Job.SOLVE: write,
            Job.GUESS: (text, Route.SIGNATURE_ONLY),
        }
        if self.has_writer:
            ways |= {
                Job.PARAPHRASE: (text, Route.WRITER_PARAPHRASE),
                Job.DESCRIBE: (code, Route.WRITER_DESCRIPTION),
                Job.SOLVE: (text, Route.WRITER_TEXT),
                Job.GUESS: (text, Route.WRITER_SIGNATURE),
            }
        return ways

    def require_valid(self) -> None:
        for name in ("cycles", "repeats"):
            if getattr(self, name) < 1:
                raise BadRequestError(f"`{name}` must be at least 1")
            require_within(name, getattr(self, name), f"`{name}`")
        require_within("chains", len(self.tasks) * len(self.chain_ids("")), "the number of chains")
        if len(languages := sorted({task.language for task in self.tasks})) > 1:
            raise BadRequestError(
                f"the tasks are in {' and '.join(languages)}. A study takes one language, so that "
                "its figures are about that one"
            )
        if self.via in languages:
            raise BadRequestError(f"`via` must be another language than the tasks' own, {self.via}")
        if self.only_questions and (self.controls or self.via or self.only_losses):
            raise BadRequestError(
                "`only_questions` runs no chain, so it does not go with `controls`, `via` or "
                "`only_losses`"
            )
        if self.controls and len(self.starts) == 1:
            raise BadRequestError("the controls need both starts")
        if self.only_losses and (self.controls or self.via or len(self.starts) == 1):
            raise BadRequestError(
                "`only_losses` runs no other chains, so it does not go with `controls`, `via` or "
                "one start"
            )
        if self.has_writer and not self.loss_ways():
            raise BadRequestError(
                "`writer` judges the table of losses, which needs `controls` or `only_losses`"
            )
