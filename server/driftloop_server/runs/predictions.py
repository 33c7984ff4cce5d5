"""Adds a run's answers to the verdict's questions, checking that they fit its tasks."""

from collections import Counter

from driftloop import messages
from driftloop_server.core.errors import BadFileError
from driftloop_server.runs.conversion import from_message
from driftloop_server.runs.ids import QuestionId, Source
from driftloop_server.runs.run import RunRecord


def add(run: RunRecord, prediction: messages.Prediction) -> None:
    key = question_id(prediction)
    if (
        key.test not in run.asked_tests.get(key.task_id, ())
        or (key.source is Source.NOTHING and key.test in run.unguessed_tests[key.task_id])
        or key.repeat >= run.started.repeats
        or bool(prediction.error) != (prediction.status == messages.STATUS_NOT_RUN)
    ):
        raise BadFileError("the prediction does not fit any question of an earlier line's task")
    if run.has_answer(key):
        raise BadFileError("this question was answered on an earlier line")
    run.predictions.append(key, prediction)
    run.statuses[key] = prediction.status


def tasks_lacking_answers(run: RunRecord) -> set[str]:
    counts = Counter(key.task_id for key in run.statuses)

    def count_questions(task_id: str) -> int:
        asked = set(run.asked_tests[task_id])
        guessed = asked.difference(run.unguessed_tests[task_id])
        return run.started.repeats * (2 * len(asked) + len(guessed))

    return {id_ for id_ in run.asked_tests if counts[id_] < count_questions(id_)}


def question_id(prediction: messages.Prediction) -> QuestionId:
    return from_message(QuestionId, prediction)
