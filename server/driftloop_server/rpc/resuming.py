"""Reads the run file that a request is to continue, and checks that it is of the same run."""

import hashlib
from collections.abc import Iterable, Mapping

from google.protobuf.message import Message

from driftloop import messages
from driftloop_server.core.errors import NotTheSameRunError
from driftloop_server.rpc import from_proto
from driftloop_server.runs.differences import resume_differences
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import Kind, Run


def earlier_run(request: messages.RunStudyRequest | messages.RunInversionRequest) -> Run | None:
    if not request.HasField("resume"):
        return None
    return read_run(from_proto.file(request.resume), to_resume=True)


def digests_of(parts: Iterable[messages.Task] | Iterable[messages.Item]) -> dict[str, str]:
    return {part.id: _digest(part) for part in parts}


def mark(started: messages.Started, digests: Mapping[str, str], earlier: Run | None) -> None:
    """Fills in what `started` says of its tasks and of resuming.

    It raises NotTheSameRunError, naming each difference, if `earlier` is of another run.
    """
    started.tasks_sha256 = hashlib.sha256("".join(sorted(digests.values())).encode()).hexdigest()
    started.resumed = earlier is not None
    if earlier is None:
        return
    found = resume_differences(earlier, started)
    tasks = (checked.task for checked in earlier.tasks.values())
    recorded = digests_of(tasks if earlier.kind is Kind.CYCLE else earlier.items.values())
    if other := [id_[:80] for id_, digest in recorded.items() if digests.get(id_) != digest]:
        more = f" and {len(other) - 3} more" * (len(other) > 3)
        found.append(f"the tasks {', '.join(other[:3])}{more} are missing or have changed")
    elif not found and earlier.started.tasks_sha256 not in ("", started.tasks_sha256):
        found.append("the tasks that it has not reached yet differ")
    if found:
        raise NotTheSameRunError(f"cannot resume {earlier.name}: {'; '.join(found)}")


def _digest(part: Message) -> str:
    return hashlib.sha256(part.SerializeToString(deterministic=True)).hexdigest()
