"""Keeps an experiment's folder: its settings, and a folder for each arm and seed."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from driftloop_server.core.errors import BadFileError, BadRequestError
from driftloop_server.tasks import generator
from driftloop_server.training.cause.design import Arm, CauseDesign

UNTRAINED = "untrained"
# A document is a text and a program with nothing around them, so a prompt must be the same.
_PROMPTS = """\
[write]
message = "$text"
prefill = "$signature"

[describe]
message = "$code"
"""


@dataclass(frozen=True)
class TrainingRun:
    """A run is one seed of one arm. Without an arm it measures the baselines."""

    design: CauseDesign
    arm: Arm | None
    seed: int
    root: Path

    @property
    def name(self) -> str:
        return self.arm.name if self.arm else UNTRAINED

    @property
    def path(self) -> Path:
        return self.root / f"seed-{self.seed}" / self.name

    @property
    def model(self) -> Path:
        return self.path / "model.gguf"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def scores(self) -> dict[str, float]:
        """Holds what has been measured so far, which is nothing until the run has finished."""
        return _read(self.path / "scores.json", dict[str, float])

    def finish(self, scores: Mapping[str, float]) -> None:
        """Adds to the scores. Only then does the run count as done."""
        write_whole(self.path / "scores.json", json.dumps({**self.scores, **scores}, indent=2))
        self.checkpoint.unlink(missing_ok=True)


class CauseFolder:
    def __init__(self, path: Path, design: CauseDesign) -> None:
        self.path = path
        self._design = design
        self.prompts = path / "prompts.toml"
        self.summary = path / "summary.json"
        self.chart = path / "chart.svg"
        self.settings = path / "settings.json"
        self.runs = [
            TrainingRun(design, arm, seed, path.absolute())
            for seed in design.all_seeds
            for arm in (None, *design.all_arms)
        ]

    @property
    def contents(self) -> list[Path]:
        """Lists the files and folders that the experiment writes."""
        seeds = sorted({run.path.parent for run in self.runs})
        return [self.settings, self.prompts, self.summary, self.chart, *seeds]

    def has_begun(self) -> bool:
        """Says whether the experiment was begun here. It raises if that had other settings."""
        found = _read(self.settings, dict[str, Any])
        if not found:
            return False
        for name, value in self._settings().items():
            if found.get(name) != value:
                raise BadRequestError(
                    f"{self.path} was made with {name.replace('_', ' ')} "
                    f"{found.get(name)!r}, not {value!r}. Name another folder"
                )
        return True

    def prepare(self) -> None:
        write_whole(self.settings, json.dumps(self._settings(), indent=2))
        write_whole(self.prompts, _PROMPTS)
        for run in self.runs:
            run.path.mkdir(parents=True, exist_ok=True)

    def scores(self) -> dict[str, list[dict[str, float]]]:
        """Returns the scores of each seed in turn, by the name of the arm."""
        found: dict[str, list[dict[str, float]]] = {}
        for run in self.runs:
            found.setdefault(run.name, []).append(run.scores)
        return found

    def _settings(self) -> dict[str, Any]:
        arms = ",".join(arm.name for arm in self._design.all_arms)
        versions = {"version": version("driftloop"), "generator_version": generator.VERSION}
        return asdict(self._design) | {"arms": arms} | versions


def write_whole(path: Path, text: str) -> None:
    """Writes a file that a kill leaves either whole or as it was."""
    partial = path.with_suffix(".partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def _read(path: Path, kind: type[dict[str, Any]]) -> dict[str, Any]:
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise BadFileError(f"{path} is damaged. Delete it, or name another folder") from None
