"""Chooses the verdict's questions. Each asks what a call returns, once from each source."""

import hashlib
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from driftloop_sandbox import Value
from driftloop_server.core.language import MaskedTask
from driftloop_server.core.task import Test
from driftloop_server.runs.ids import QuestionId, Source
from driftloop_server.tasks.examples import without_examples

CALLS_A_TASK = 3
_TASKS_A_GUESS = 3
_LONGEST_INPUT, _LONGEST_ANSWER = 200, 100  # characters
_TELLING_INPUT = 6  # characters, from which an input in a source is no coincidence
_WORD, _STEP_NUMBER = re.compile(r"\w+"), re.compile(r"(?m)^\d+\. ")
_LAYOUT = re.compile(r"[\s'\"]")


class Frame(StrEnum):
    """A frame is what stands around the function and the call. Either may favour one source."""

    CONSOLE = "console"
    PROSE = "prose"


@dataclass(frozen=True)
class Question:
    """A question shows `function`, which is a text, a program or empty, and asks about `call`."""

    id: QuestionId
    function: str
    call: str
    expected: Value
    tolerance: float | None


def tests_to_ask(masked: MaskedTask, values: Sequence[Value | None]) -> list[int]:
    """Returns the tests whose calls are fit to be asked. `values` has what each returns.

    The answers are short literals that differ from each other and from the call's arguments, and
    neither source has the call or works it out. Answers that no source has either come first.
    """
    sources = _LAYOUT.sub("", f"{masked.text}\0{masked.code}")
    words = set(_WORD.findall(f"{masked.text} {masked.code}"))
    fit = []
    for number, (test, value) in enumerate(zip(masked.task.tests, values, strict=True)):
        if value and (answer := _answer_to(test, value, masked)):
            given = _LAYOUT.sub("", masked.language.runnable_values(test.input))
            has_call = (given if len(given) >= _TELLING_INPUT else f"({given})") in sources
            if not (has_call or _is_worked_out(test.input, answer, masked)):
                bare = _LAYOUT.sub("", answer)
                is_shown = bare in words or (not bare.isalnum() and bare in sources)
                # By hash, since a task's first tests tend to be its simplest.
                order = hashlib.sha256(f"{masked.task.id} {test.input}".encode()).digest()
                fit.append((is_shown, order, number, value))
    chosen: dict[int, Value] = {}
    for *_, number, value in sorted(fit, key=lambda each: each[:3]):
        if len(chosen) < CALLS_A_TASK and not any(map(value.matches, chosen.values())):
            chosen[number] = value
    return sorted(chosen)


def tests_not_to_guess(tests: Sequence[int], tasks_before: int) -> list[int]:
    """Returns those of a task's tests that are not also asked with no function shown.

    Guessing scores next to nothing, so one call of every third task measures it well enough.
    """
    turn, is_skipped = divmod(tasks_before, _TASKS_A_GUESS)
    return [test for n, test in enumerate(tests) if is_skipped or n != turn % len(tests)]


def choose_frame(task_id: str) -> Frame:
    """Gives all calls of a task one frame, so that their prompts share a beginning.

    It goes by hash, since forms and registers are dealt in turn and would follow a task's place.
    """
    is_odd = hashlib.sha256(f"frame {task_id}".encode()).digest()[0] % 2
    return Frame.PROSE if is_odd else Frame.CONSOLE


def make_questions(
    masked: MaskedTask,
    values: Sequence[Value | None],
    tests: Sequence[int],
    repeats: int = 1,
    unguessed: Container[int] = (),
) -> Iterator[Question]:
    """Yields the questions of one source together, so that their prompts share a beginning."""
    task = masked.task
    for source, function in texts_by_source(masked).items():
        for number in tests:
            if source is Source.NOTHING and number in unguessed:
                continue
            test, value = task.tests[number], values[number]
            call = f"{masked.signature.name}({masked.language.runnable_values(test.input).strip()})"
            tolerance = None if test.exact else task.tolerance
            for repeat in range(repeats):
                id_ = QuestionId(task.id, number, source, repeat)
                yield Question(id_, function, call, value or Value(None, False), tolerance)


def texts_by_source(masked: MaskedTask) -> dict[Source, str]:
    return {
        Source.TEXT: without_examples(masked.text),
        Source.CODE: masked.code,
        Source.NOTHING: "",
    }


def longest_questions(masked: MaskedTask) -> Iterator[Question]:
    """Yields a question from each source that is as long as any of the task's can be."""
    call = f"{masked.signature.name}({'0' * _LONGEST_INPUT})"
    for source, function in texts_by_source(masked).items():
        yield Question(QuestionId(masked.task.id, 0, source), function, call, Value(None), None)


def _is_worked_out(arguments: str, answer: str, masked: MaskedTask) -> bool:
    """Says whether a source has the arguments and the answer, as "given 7, it returns 49" does."""

    def spaced_words(text: str) -> str:
        return f" {' '.join(_WORD.findall(text))} "

    wanted = [spaced_words(part) for part in (*arguments.split(","), answer)]
    sources = map(spaced_words, (_STEP_NUMBER.sub("", masked.text), masked.code))
    return any(all(words in source for words in wanted) for source in sources)


def _answer_to(test: Test, value: Value, masked: MaskedTask) -> str | None:
    if len(test.input) > _LONGEST_INPUT or "\n" in test.input.strip():
        return None
    arguments = masked.language.read_arguments(test)
    if arguments is None or any(map(value.matches, arguments)):
        return None
    answer = masked.language.literal_for(value)
    return answer if answer and len(answer) <= _LONGEST_ANSWER else None
