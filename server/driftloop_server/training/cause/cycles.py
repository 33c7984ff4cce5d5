"""Runs one cycle on each model that `driftloop cause` has trained, through a private server."""

from collections.abc import Sequence
from typing import Any

from driftloop import Client, messages
from driftloop.request_builder import build_request
from driftloop.run_writer import RunWriter
from driftloop_server.core.errors import ServiceError
from driftloop_server.training.cause.design import CauseDesign
from driftloop_server.training.cause.folder import CauseFolder, TrainingRun

_FIGURES = "pass_at_1", "round_trip_correctness", "loss_text", "loss_code"
_MAX_TOKENS = 128  # longer than any text or program in training
_WIDTH_FOR_THREADS = 512  # a narrower model has too little work in a pass to share out


def find_unmeasured(folder: CauseFolder, design: CauseDesign) -> list[TrainingRun]:
    """Returns the trained models that are to have a cycle, and have had none yet."""
    if not design.tasks:
        return []
    return [run for run in folder.runs if run.arm and _FIGURES[0] not in run.scores]


def choose_settings(runs: Sequence[TrainingRun], design: CauseDesign) -> dict[str, Any]:
    """Returns the settings of a server that has the model of each run."""
    return {
        "models": [f"{_name_model(run)}={run.model}" for run in runs],
        "max_loaded": 1,
        "threads": 1 if design.width < _WIDTH_FOR_THREADS else None,
    }


def measure(client: Client, folder: CauseFolder, run: TrainingRun) -> None:
    """Adds the cycle's figures to the run's scores."""
    flags = {
        "model": _name_model(run),
        "generate": run.design.tasks,
        "task_seed": run.seed % 2**32,
        "split": "held-out",
        "cycles": 1,
        "no_cache": True,
        "masking": "none",
        "prompts": folder.prompts,
        "max_tokens": _MAX_TOKENS,
    }
    request = build_request(messages.RunStudyRequest, flags)
    with RunWriter(run.path / "cycle.jsonl", replaces=True) as writer:
        *_, last = writer.recording(client.run_study(request))
    if errors := last.summary.errors:
        raise ServiceError(f"{_name_model(run)}: {errors[0].reason}")
    metrics = last.summary.metrics
    run.finish({name: metrics[name].value for name in _FIGURES if name in metrics})


def _name_model(run: TrainingRun) -> str:
    return f"{run.name}-seed-{run.seed}"
