"""Implements the members of the Language Protocol that must be the same for every language."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.language import (
    Language,
    MaskedTask,
    Masking,
    Program,
    Shape,
    Signature,
    UnfitTaskError,
    Unusable,
    UnusableReplyError,
)
from driftloop_server.core.task import Task
from driftloop_server.languages.policy import masked_task, replies
from driftloop_server.languages.policy.parser import Parser


class ParsedLanguage:
    """A subclass is a Language, and that Protocol documents each method."""

    name: str
    aliases: tuple[str, ...]
    related_tags: tuple[str, ...] = ()
    """A fence with one of these tags is as good as one with the language's own."""

    @property
    def parser(self) -> Parser[Any]:
        raise NotImplementedError

    def extract_program(
        self, reply: str, signature: Signature, *, truncated: bool = False
    ) -> Program:
        tags = "", self.name, *self.aliases, *self.related_tags
        with self._blaming_the_reply():
            return replies.find_program(self.parser, reply, signature, tags, truncated=truncated)

    def mask_program(self, program: Program, masked: MaskedTask) -> str:
        with self._blaming_the_reply():
            return masked_task.mask_program(self.parser, program, masked)

    def fill_scaffold(self, scaffold: str, outline: str, program: Program) -> Program:
        raise BadTaskError("only a task in Python can have a `scaffold`")

    def mask_task(self, task: Task, masking: Masking) -> MaskedTask:
        parser = self.parser
        try:
            return masked_task.mask_task(parser, cast(Language, self), task, masking)
        except SyntaxError as error:
            raise UnfitTaskError(f"its reference fails (syntax error): {error.msg}") from None
        except parser.cannot_rewrite:
            reason = f"its reference cannot be masked: {parser.too_intricate}"
            raise UnfitTaskError(reason) from None

    def compute_shape(
        self, code: str, entry_point: str, given: Collection[str] = ()
    ) -> Shape | None:
        with suppress(SyntaxError, *self.parser.cannot_rewrite):
            return masked_task.measure_shape(self.parser, code, entry_point, given)
        return None

    @contextmanager
    def _blaming_the_reply(self) -> Iterator[None]:
        try:
            yield
        except SyntaxError as error:
            raise UnusableReplyError(Unusable.SYNTAX_ERROR, f"SyntaxError: {error.msg}") from None
        except self.parser.cannot_rewrite:
            raise UnusableReplyError(Unusable.SYNTAX_ERROR, self.parser.too_intricate) from None
