"""Fits the request of a detached run to the store, and to what an earlier try has left there."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from driftloop import messages, resume_file
from driftloop.request_builder import takes_flag
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.models.catalog import Catalog
from driftloop_server.runs.file_names import name_sweep_files, name_verdict_file
from driftloop_server.runs.run import PREDICTIONS
from driftloop_server.store.folder import measure_files

WITH_SEVERAL_RUNS = "sweep", "verdict"


def unwrap(request: messages.StartRunRequest) -> Any:
    """Returns the experiment's own request."""
    if not (kind := request.WhichOneof("run")):
        raise BadRequestError("give one of `study`, `sweep`, `verdict`, `inversion` and `probe`")
    return getattr(request, kind)


def require_detachable(request: messages.StartRunRequest) -> None:
    require_within("name_bytes", len(request.key.encode()), "`key`")
    study = _find_study(request)
    given = {field.name for each in (unwrap(request), study) for field, _ in each.ListFields()}
    if given & {"resume", "earlier_runs"}:
        raise BadRequestError("a detached run begins afresh, so it takes no earlier run")
    if isinstance(study, messages.RunStudyRequest) and study.options.stream_tokens:
        raise BadRequestError("a detached run keeps no tokens, so leave out `stream_tokens`")


def describe(request: messages.StartRunRequest, catalog: Catalog) -> messages.RunInfo:
    """Returns the run's key, kind, models and files."""
    wanted = unwrap(request)
    info = messages.RunInfo(key=request.key, kind=str(request.WhichOneof("run")))
    if info.kind == "sweep":
        info.models.extend(catalog.model(alias).name for alias in wanted.models or catalog.models)
        info.files.extend(name_sweep_files(info.models, with_noise=not wanted.no_noise))
        return info
    alias = wanted.options.model if info.kind == "study" else wanted.model
    info.models.append(catalog.model(alias).name)
    if info.kind == "verdict":
        info.files.extend(map(name_verdict_file, PREDICTIONS))
    else:
        info.files.append("run.jsonl")
    return info


def plan_next_try(
    request: messages.StartRunRequest, info: messages.RunInfo, folder: Path, spent_tokens: int
) -> Any:
    """Returns the experiment's request with the run so far, and with the tokens that are left."""
    wanted, study = unwrap(request), _find_study(request)
    # The server may since have been started with its models in another order.
    if info.kind == "sweep":
        wanted.models[:] = info.models
        wanted.stream_progress = True
    else:
        (wanted.options if info.kind == "study" else wanted).model = info.models[0]
    if takes_flag(type(study), "stream_pilot"):
        study.stream_pilot = True
    if takes_flag(type(study), "max_total_tokens") and study.HasField("max_total_tokens"):
        study.max_total_tokens = max(1, study.max_total_tokens - spent_tokens)
    earlier = _pack_earlier_runs(folder, info.files)
    if info.kind in WITH_SEVERAL_RUNS:
        wanted.earlier_runs.extend(earlier)
    elif earlier:
        wanted.resume.CopyFrom(earlier[0])
    return wanted


def _find_study(request: messages.StartRunRequest) -> Any:
    """Returns the message that has the limit on tokens, which a sweep keeps in its study."""
    return request.sweep.study if request.HasField("sweep") else unwrap(request)


def _pack_earlier_runs(folder: Path, names: Sequence[str]) -> list[messages.File]:
    begun = measure_files(folder, names)
    paths = [folder / name for name in names]
    packed = [resume_file(path) if path in begun else messages.File() for path in paths]
    while packed and not packed[-1].content:  # a sweep may have no run of rounding
        packed.pop()
    return packed
