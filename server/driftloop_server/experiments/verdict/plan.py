"""Turns the request for a verdict into those of its three runs, and fixes their looks."""

from functools import cache, partial
from typing import NamedTuple

from driftloop import messages
from driftloop_server.core.errors import BadRequestError
from driftloop_server.experiments import requests
from driftloop_server.experiments.cycle.experiment import Shared
from driftloop_server.experiments.probes.measuring import Probe
from driftloop_server.experiments.probes.transplant.experiment import DEFAULT_OPERATIONS
from driftloop_server.experiments.task_sets import read_task_set

DEFAULT_TASKS = 300
_FEWEST_TASKS = 4
_DEFAULT_SEED = 1000  # the rules were chosen on other tasks than this seed's


class PlannedStudy(NamedTuple):
    request: messages.RunStudyRequest
    shared: Shared


def plan_looks(limit: int = DEFAULT_TASKS) -> list[int]:
    """Returns how many tasks each of the two studies has run at each look."""
    return [limit // 4, limit // 2, limit]


def plan_behaviour(request: messages.RunVerdictRequest) -> PlannedStudy:
    study = messages.RunStudyRequest(only_questions=True, stream_pilot=True)
    difficulty = requests.given(request, "difficulty", None)
    return _plan_study(request, study, difficulty)


def plan_representation(request: messages.RunVerdictRequest) -> messages.RunProbeRequest:
    operations = min(_read_limit(request), DEFAULT_OPERATIONS)
    seed = requests.given(request, "task_seed", _DEFAULT_SEED)
    return messages.RunProbeRequest(probes=[Probe.TRANSPLANT], seed=seed, limit=operations)


def plan_cycle(request: messages.RunVerdictRequest, difficulty: int) -> PlannedStudy:
    study = messages.RunStudyRequest(
        only_losses=True, options=messages.Options(writer=request.writer)
    )
    return _plan_study(request, study, difficulty)


def _plan_study(
    request: messages.RunVerdictRequest,
    study: messages.RunStudyRequest,
    difficulty: int | None,
) -> PlannedStudy:
    """Fills in the study. Without a `difficulty`, a pilot is to pick one."""
    seed = requests.given(request, "task_seed", _DEFAULT_SEED)
    looks = plan_looks(_read_limit(request))
    study.task_set.generate.CopyFrom(
        messages.Generate(
            count=looks[-1], seed=seed, difficulty=difficulty, pilot=difficulty is None
        )
    )
    study.options.no_cache = request.no_cache
    if request.HasField("sampling"):
        study.options.sampling.CopyFrom(request.sampling)
    return PlannedStudy(study, Shared(cache(partial(read_task_set, study.task_set)), looks))


def _read_limit(request: messages.RunVerdictRequest) -> int:
    if (limit := requests.given(request, "limit", DEFAULT_TASKS)) < _FEWEST_TASKS:
        raise BadRequestError(f"`limit` must be at least {_FEWEST_TASKS}, for three looks")
    return limit
