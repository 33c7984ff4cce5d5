"""Walks the loop that turns text (x) into code (y) and back.

from text:  x0 -T-> y0 -C-> x1 -T-> y1 ...
from code:  y0 -C-> x0 -T-> y1 -C-> x1 ...
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass

from driftloop_server.core.backend import Prompt, Reply
from driftloop_server.core.errors import BadFileError
from driftloop_server.core.language import Unusable
from driftloop_server.core.limits import require_within
from driftloop_server.runs.ids import ChainId, Modality


@dataclass(frozen=True)
class ChainError:
    """A fault ended this chain. That says nothing of the model, so no metric counts it."""

    id: ChainId
    reason: str
    sets_task_aside: bool = False
    unused_tokens: int = 0


@dataclass(frozen=True)
class Step:
    """A step is one text or program. Step 0 is the task's own, and has no prompt or reply.

    `with_quotes` is a description as the model wrote it, if code was taken out to give `content`.
    """

    index: int
    modality: Modality
    content: str
    failure: Unusable | None = None
    prompt: Prompt | None = None
    reply: Reply | None = None
    with_quotes: str = ""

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
    if origin.failure:  # a recorded chain may begin with a reply that holds no program
        return
    for modality in plan[1:]:
        steps.append(await translate(steps[-1], modality))
        yield steps[-1]
        if steps[-1].failure or (stop_at_orbit and find_repetition(steps)):
            return


def find_repetition(steps: Sequence[Step]) -> Repetition | None:
    """Finds an earlier step equal to the last. That proves an orbit only under greedy decoding."""
    last = steps[-1]
    for earlier in steps[:-1]:
        if earlier.modality is last.modality and earlier.content == last.content:
            return Repetition(earlier.index, last.index - earlier.index)
    return None


def require_recordable(content: str, subject: str) -> None:
    """Refuses a step from another tool's file that no event could hold."""
    try:
        require_within("program_bytes", len(content.encode()), subject)
    except UnicodeEncodeError:
        raise BadFileError(f"{subject} holds half of a surrogate pair, which is not text") from None
