"""Defines a study: which chains to run and which questions to ask, on which tasks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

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


@dataclass(frozen=True, kw_only=True)
class Study:
    """A study says which chains to run on which tasks.

    A field is read from the request, and recorded in `started`, under its own name.

    Attributes:
        questions: The verdict's questions are asked.
        only_questions: They are asked, and no chain is run.
        asks_in_prose: Half of the tasks are asked in a second frame.
        examples_removed: Each task also gets a chain from its text without worked examples.
        via: The language through which each task also gets two chains, if any.
        set_aside: The reason for each task that is known to be unfit.
        asked_tests: The tests that a recorded run asked of each task, which are not chosen anew.
        unguessed_tests: Those of them that it did not ask with no function shown.
        looks: How many tasks have been run at each look that is planned.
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
    via: str = ""
    masking: Masking = Masking.FUNCTIONS
    parallel: int = 32
    set_aside: Mapping[str, str] = field(default_factory=dict)
    asked_tests: Mapping[str, Sequence[int]] = field(default_factory=dict)
    unguessed_tests: Mapping[str, Sequence[int]] = field(default_factory=dict)
    looks: Sequence[int] = ()
    partial: bool = False

    @property
    def language(self) -> str:
        return next((task.language for task in self.tasks), DEFAULT_LANGUAGE)

    def chain_ids(self, task_id: str) -> list[ChainId]:
        if self.only_questions:
            return []
        ways = [(start, Route.CYCLE) for start in self.starts]
        if self.controls:
            ways += _CONTROLS
        if self.examples_removed:
            ways.append((Modality.TEXT, Route.WITHOUT_EXAMPLES))
        if self.via:
            ways += _ACROSS_LANGUAGES
        return [
            ChainId(task_id, start, repeat, route)
            for start, route in ways
            for repeat in range(self.repeats)
        ]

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
        if self.only_questions and (self.controls or self.via):
            raise BadRequestError(
                "`only_questions` runs no chain, so it takes no controls or `via`"
            )
        if self.controls and len(self.starts) == 1:
            raise BadRequestError("the controls need both starts")
