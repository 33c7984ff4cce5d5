"""Walks the loop that turns text (x) into code (y) and back.

from text:  x0 -T-> y0 -C-> x1 -T-> y1 ...
from code:  y0 -C-> x0 -T-> y1 -C-> x1 ...
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from driftloop_server.core.backend import Prompt, Reply
from driftloop_server.core.language import Unusable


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

    @property
    def loops(self) -> bool:
        return self in (Route.CYCLE, Route.SAME_MODALITY)

    @property
    def describes_code(self) -> bool:
        return self in (Route.CYCLE, Route.CROSS_LANGUAGE)

    @property
    def steps_via(self) -> tuple[int, ...]:
        """Lists the steps that write or describe a program in the other language."""
        return {Route.CROSS_LANGUAGE: (2, 3), Route.TRANSLATION: (1,)}.get(self, ())


@dataclass(frozen=True, order=True)
class ChainId:
    task_id: str
    start: Modality
    repeat: int = 0
    route: Route = Route.CYCLE

    def plan(self, cycles: int) -> list[Modality]:
        """Returns the modality of each step."""
        match self.route:
            case Route.CYCLE:
                return [self.start, self.start.other] * (cycles + 1)
            case Route.SAME_MODALITY:
                return [self.start] * (2 * cycles + 1)
            case Route.PARAPHRASE:
                return [Modality.TEXT, Modality.TEXT, Modality.CODE]
            case Route.SIGNATURE_ONLY | Route.WITHOUT_EXAMPLES:
                return [Modality.TEXT, Modality.CODE]
            case Route.CROSS_LANGUAGE:
                return [Modality.CODE, *[Modality.TEXT, Modality.CODE] * 2]
            case Route.TRANSLATION:
                return [Modality.CODE] * 3

    def places_of(self, modality: Modality, cycles: int) -> list[int]:
        """Returns the index of each step that is an x_n (for text) or a y_n (for code)."""
        places = [index for index, planned in enumerate(self.plan(cycles)) if planned is modality]
        return places[::2] if self.route is Route.SAME_MODALITY else places


@dataclass(frozen=True)
class ChainError:
    """A fault ended this chain. That says nothing of the model, so no metric counts it."""

    id: ChainId
    reason: str
    sets_task_aside: bool = False
    unused_tokens: int = 0


@dataclass(frozen=True)
class Step:
    """A step is one text or program. Step 0 is the task's own, and has no prompt or reply."""

    index: int
    modality: Modality
    content: str
    failure: Unusable | None = None
    prompt: Prompt | None = None
    reply: Reply | None = None

    @property
    def cycle(self) -> int:
        return self.index // 2


@dataclass(frozen=True)
class Orbit:
    """From `first_cycle` on, a greedy chain repeats itself every `period` cycles."""

    first_cycle: int
    period: int


@dataclass(frozen=True)
class Repetition:
    """From step `first` on, a greedy chain repeats itself every `length` steps."""

    first: int
    length: int

    @property
    def orbit(self) -> Orbit:
        """Gives the same repetition in whole cycles, which are two steps each."""
        return Orbit((self.first + 1) // 2, self.length if self.length % 2 else self.length // 2)

    def earlier_index(self, index: int) -> int:
        """Returns the index of the step that was taken, and that step `index` would repeat."""
        return self.first + (index - self.first) % self.length


Translate = Callable[[Step, Modality], Awaitable[Step]]


async def walk(
    origin: Step, translate: Translate, plan: Sequence[Modality], stop_at_orbit: bool
) -> AsyncGenerator[Step, None]:
    """Yields a step for each modality of the plan. Each sees only the one before it."""
    steps = [origin]
    yield origin
    for modality in plan[1:]:
        steps.append(await translate(steps[-1], modality))
        yield steps[-1]
        if steps[-1].failure or (stop_at_orbit and repetition_in(steps)):
            return


def repetition_in(steps: Sequence[Step]) -> Repetition | None:
    """Finds an earlier step equal to the last. That proves an orbit only under greedy decoding."""
    last = steps[-1]
    for earlier in steps[:-1]:
        if earlier.modality is last.modality and earlier.content == last.content:
            return Repetition(earlier.index, last.index - earlier.index)
    return None
