"""Decides which faults end only their chain, and which end the study."""

import structlog

from driftloop_server.core.errors import (
    LimitError,
    PromptTooLongError,
    ServiceError,
    WithheldReplyError,
)
from driftloop_server.experiments.cycle.chain import ChainError
from driftloop_server.runs.ids import ChainId

_ENOUGH_TO_STOP = 20  # chains with a fault, once they are also more than those without

log = structlog.get_logger()


class RecordedFaultError(Exception):
    """The chain had ended in an error when it was recorded, so its later steps do not exist."""


class UnjudgedProgramError(Exception):
    """A program needs something that the sandbox lacks, so its whole task is set aside."""


def tokens_lost_to(fault: Exception) -> int:
    return fault.unused_tokens if isinstance(fault, ServiceError) else 0


class Faults:
    """This collects the chains of one study that a fault ended, whether ours or an endpoint's."""

    def __init__(self) -> None:
        self.errors: list[ChainError] = []
        self.finished_chains = self.replies = self._count = 0
        self._last: Exception | None = None

    def record_error(self, chain: ChainId, fault: Exception) -> ChainError:
        """Returns the chain's error, or raises the fault again if every chain would meet it."""
        reason = self.reason_for(chain.task_id, fault)
        self.errors.append(ChainError(chain, reason, unused_tokens=tokens_lost_to(fault)))
        return self.errors[-1]

    def reason_for(self, task_id: str, fault: Exception) -> str:
        """Says why one chain or question failed, or raises the fault again if all would."""
        if isinstance(fault, RecordedFaultError):
            return str(fault)
        # A prompt can outgrow what was checked beforehand, as when masking lengthens a program.
        is_local = isinstance(fault, PromptTooLongError | LimitError | WithheldReplyError)
        if isinstance(fault, ServiceError) and not is_local:
            raise fault
        # Chains that fail end sooner than others, so one reply in ten could outnumber those.
        successes = self.replies if isinstance(fault, WithheldReplyError) else self.finished_chains
        if self._count >= max(_ENOUGH_TO_STOP, successes):
            raise fault
        if fault is not self._last and not is_local:
            log.error("a fault ended a chain", task=task_id, exc_info=fault)
        self._last, self._count = fault, self._count + 1
        return str(fault) if is_local else f"the server failed with {type(fault).__name__}"

    def require_a_result(self, *, has_chains: bool) -> None:
        """Raises the last fault if no chain finished, or without chains if no reply came."""
        results = self.finished_chains if has_chains else self.replies
        if self._last and not results:
            raise self._last
