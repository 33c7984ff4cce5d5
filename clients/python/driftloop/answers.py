"""Remembers what the caller's own model has answered, so that a resumed run does not ask again."""

import hashlib

from driftloop import messages


class Answers:
    def __init__(self) -> None:
        self._given: dict[bytes, messages.Completion] = {}

    def recall(self, question: messages.Question) -> messages.Completion | None:
        given = self._given.get(_digest(question))
        return None if given is None else _address_to(question, given)

    def keep(self, question: messages.Question, given: messages.Completion) -> messages.Completion:
        """Remembers the completion, and returns a copy that has the question's id."""
        if not isinstance(given, messages.Completion):
            raise TypeError(f"`answer` must give a messages.Completion, not {type(given).__name__}")
        self._given[_digest(question)] = kept = _address_to(question, given)
        return kept


def _digest(question: messages.Question) -> bytes:
    asked = messages.Question(prompt=question.prompt, sampling=question.sampling)
    return hashlib.sha256(asked.SerializeToString(deterministic=True)).digest()


def _address_to(question: messages.Question, given: messages.Completion) -> messages.Completion:
    completion = messages.Completion()
    completion.CopyFrom(given)
    completion.id = question.id
    return completion
