"""Checks that the run file which a request is to continue is of the same run."""

import hashlib
from collections.abc import Iterable, Mapping

from driftloop import messages
from driftloop_server.core.errors import NotTheSameRunError
from driftloop_server.core.words import first_few
from driftloop_server.runs.run import RunRecord
from driftloop_server.runs.settings import find_mismatches

Parts = Iterable[messages.Task] | Iterable[messages.Item]


def digests_by_id(parts: Parts) -> dict[str, str]:
    return {
        part.id: hashlib.sha256(part.SerializeToString(deterministic=True)).hexdigest()
        for part in parts
    }


def joint_digest(digests: Mapping[str, str]) -> str:
    return hashlib.sha256("".join(sorted(digests.values())).encode()).hexdigest()


def require_same_run(
    earlier: RunRecord, started: messages.Started, digests: Mapping[str, str]
) -> None:
    """Raises NotTheSameRunError, naming each difference. `digests` are of the request's tasks."""
    if earlier.kind != started.experiment:
        raise NotTheSameRunError(f"cannot resume {earlier.name}: it is of the kind {earlier.kind}")
    mismatches = find_mismatches(earlier, RunRecord("this request", started), to_resume=True)
    found = [each.phrase for each in mismatches]
    recorded = digests_by_id(checked.task for checked in earlier.tasks.values())
    recorded |= digests_by_id(earlier.items.values())
    if changed := [id_ for id_, digest in recorded.items() if digests.get(id_) != digest]:
        found.append(f"the tasks {first_few(changed)} are missing or have changed")
    elif not found and earlier.started.tasks_sha256 not in ("", started.tasks_sha256):
        found.append("the tasks that it has not reached yet differ")
    if found:
        raise NotTheSameRunError(f"cannot resume {earlier.name}: {'; '.join(found)}")
