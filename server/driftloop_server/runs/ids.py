"""Names the parts of a run: a chain, a question and a trial of RTCE."""

from dataclasses import dataclass, replace
from enum import StrEnum


class Modality(StrEnum):
    TEXT = "text"
    CODE = "code"

    @property
    def other(self) -> "Modality":
        return Modality.CODE if self is Modality.TEXT else Modality.TEXT


class Route(StrEnum):
    """A route is the path that a chain takes between modalities, and between languages."""

    CYCLE = "cycle"
    SAME_MODALITY = "same_modality"
    PARAPHRASE = "paraphrase"
    SIGNATURE_ONLY = "signature_only"
    WITHOUT_EXAMPLES = "without_examples"
    CROSS_LANGUAGE = "cross_language"
    TRANSLATION = "translation"
    REWRITE = "rewrite"
    WRITER_TEXT = "writer_text"
    WRITER_SIGNATURE = "writer_signature"
    WRITER_PARAPHRASE = "writer_paraphrase"
    WRITER_DESCRIPTION = "writer_description"
    UNTIL_FAILURE = "until_failure"

    @property
    def is_a_cycle(self) -> bool:
        """Says whether it alternates between text and code, be it only until a program fails."""
        return self in (Route.CYCLE, Route.UNTIL_FAILURE)

    @property
    def loops(self) -> bool:
        return self.is_a_cycle or self is Route.SAME_MODALITY

    @property
    def describes_code(self) -> bool:
        return self.is_a_cycle or self in (Route.CROSS_LANGUAGE, Route.WRITER_DESCRIPTION)

    @property
    def ends_at_the_writer(self) -> bool:
        """Says whether its program is by the model that judges texts for the table of losses."""
        return self in (
            Route.WRITER_TEXT,
            Route.WRITER_SIGNATURE,
            Route.WRITER_PARAPHRASE,
            Route.WRITER_DESCRIPTION,
        )

    @property
    def steps_via(self) -> tuple[int, ...]:
        """Lists the steps that write or describe a program in the other language."""
        return {Route.CROSS_LANGUAGE: (2, 3), Route.TRANSLATION: (1,)}.get(self, ())


@dataclass(frozen=True)
class ChainId:
    task_id: str
    start: Modality
    repeat: int = 0
    route: Route = Route.CYCLE

    @property
    def whole(self) -> "ChainId":
        """Gives the cycle of which a chain that ends at a failure is the start, or else itself."""
        return replace(self, route=Route.CYCLE) if self.route.is_a_cycle else self

    def __lt__(self, other: "ChainId") -> bool:
        """Orders a task's chains as they are shown, with the cycles before the controls."""
        return self._rank() < other._rank()

    def _rank(self) -> tuple[str, int, int, int]:
        return self.task_id, [*Route].index(self.route), [*Modality].index(self.start), self.repeat

    def plan(self, cycles: int) -> list[Modality]:
        """Returns the modality of each step."""
        match self.route:
            case Route.CYCLE:
                return [self.start, self.start.other] * (cycles + 1)
            case Route.UNTIL_FAILURE:
                first = [Modality.TEXT] if self.start is Modality.TEXT else []
                return [*first, Modality.CODE, *[Modality.TEXT, Modality.CODE] * cycles]
            case Route.SAME_MODALITY:
                return [self.start] * (2 * cycles + 1)
            case Route.PARAPHRASE | Route.WRITER_PARAPHRASE | Route.WRITER_DESCRIPTION:
                return [self.start, Modality.TEXT, Modality.CODE]
            case (
                Route.SIGNATURE_ONLY
                | Route.WITHOUT_EXAMPLES
                | Route.REWRITE
                | Route.WRITER_TEXT
                | Route.WRITER_SIGNATURE
            ):
                return [self.start, Modality.CODE]
            case Route.CROSS_LANGUAGE:
                return [Modality.CODE, *[Modality.TEXT, Modality.CODE] * 2]
            case Route.TRANSLATION:
                return [Modality.CODE] * 3

    def step_indices(self, modality: Modality, cycles: int) -> list[int]:
        """Returns the index of each step that is an x_n (for text) or a y_n (for code)."""
        places = [index for index, planned in enumerate(self.plan(cycles)) if planned is modality]
        return places[::2] if self.route is Route.SAME_MODALITY else places


class Source(StrEnum):
    TEXT = "text"
    CODE = "code"
    NOTHING = "nothing"


@dataclass(frozen=True)
class QuestionId:
    task_id: str
    test: int
    source: Source
    repeat: int = 0

    def __lt__(self, other: "QuestionId") -> bool:
        return self._rank() < other._rank()

    def _rank(self) -> tuple[str, int, int, int]:
        return self.task_id, self.test, [*Source].index(self.source), self.repeat


@dataclass(frozen=True, order=True)
class TrialId:
    item_id: str
    task: str
    sample: int
