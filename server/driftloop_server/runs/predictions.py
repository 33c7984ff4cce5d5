"""Adds a run's answers to the verdict's questions, checking that they fit its tasks."""

from collections import Counter

from driftloop import messages
from driftloop_server.core.errors import BadFileError
from driftloop_server.runs.run import QuestionKey, Run

_SOURCES = messages.SOURCE_TEXT, messages.SOURCE_CODE, messages.SOURCE_NOTHING


def add(run: Run, prediction: messages.Prediction) -> None:
    key = question_key_of(prediction)
    if (
        key.test not in run.asked_tests.get(key.task_id, ())
        or key.source not in _SOURCES
        or key.repeat >= run.started.repeats
        or bool(prediction.error) != (prediction.status == messages.STATUS_NOT_RUN)
    ):
        raise BadFileError("the prediction does not fit any question of an earlier line's task")
    if run.has_answer(key):
        raise BadFileError("this question was answered on an earlier line")
    run.predictions.append(key, prediction)
    run.statuses[key] = prediction.status


def tasks_lacking_answers(run: Run) -> set[str]:
    counts, each = Counter(key.task_id for key in run.statuses), len(_SOURCES) * run.started.repeats
    return {id_ for id_, tests in run.asked_tests.items() if counts[id_] < each * len(tests)}


def question_key_of(prediction: messages.Prediction) -> QuestionKey:
    return QuestionKey(prediction.task_id, prediction.test, prediction.source, prediction.repeat)
