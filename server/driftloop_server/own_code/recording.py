"""Runs a project's own tests on the user's machine, to learn how they call its functions."""

import json
import os
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from driftloop_server.own_code.functions import PublicFunction
from driftloop_server.own_code.sources import Project

_MARKERS = "pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "pytest.ini", "tests", "test"
_PLACES = "rootdir:", "inifile:"
_NO_TESTS = 5  # pytest's exit code


class RecordedCall(NamedTuple):
    """This is one call as source. A method's first argument is its object or its class.

    Attributes:
        before: The lines that build the objects among the arguments.
        raised: The name of the error that it ended in, if any.
    """

    arguments: str
    before: str = ""
    raised: str = ""


Recorded = Mapping[str, Sequence[RecordedCall]]  # by the function's id


@dataclass(frozen=True)
class Recording:
    """A recording has the calls that the tests made, and what went wrong."""

    calls: Recorded
    problems: list[str]


def record(
    project: Project,
    functions: Sequence[PublicFunction],
    python: str,
    arguments: Sequence[str],
    seconds: float,
) -> Recording:
    wanted = {str(file.path.resolve()): dict[int, str]() for file in project.files.values()}
    for each in functions:
        wanted[str(project.files[each.module].path.resolve())][each.defined_at.line] = each.id
    roots = sorted(
        {str(file.root) for file in project.wanted if "site-packages" not in file.root.parts}
    )
    calls = defaultdict[str, set[RecordedCall]](set)
    problems: list[str] = []
    with tempfile.TemporaryDirectory(prefix="driftloop-") as name:
        folder = Path(name)
        (folder / "wanted.json").write_text(json.dumps(wanted))
        plugin, unwanted = Path(__file__).with_name("recorder"), shutil.ignore_patterns("*.pyc")
        shutil.copytree(plugin, folder / "driftloop_recorder", ignore=unwanted)
        paths = filter(None, [name, *roots, os.environ.get("PYTHONPATH")])
        environment = {"PYTHONHASHSEED": "0", **os.environ, "DRIFTLOOP_RECORDING": name}
        environment |= {"PYTHONPATH": os.pathsep.join(paths), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [python, "-m", "pytest", "-p", "driftloop_recorder.plugin", "-q", "--color=no"]
        command += [
            "-o",
            f"cache_dir={folder / 'cache'}",
            "--continue-on-collection-errors",
            *arguments,
        ]
        places = (
            [Path.cwd()]
            if arguments
            else sorted({_test_folder(file.path, file.root) for file in project.wanted})
        )
        for place in places:
            if problem := _run(command, place, environment, seconds):
                problems.append(f"pytest in {place.name}: {problem}")
        for line in (
            line for path in folder.glob("*.jsonl") for line in path.read_text().splitlines()
        ):
            with suppress(ValueError):  # the last line of a process that was stopped
                id_, *call = json.loads(line)
                calls[id_].add(RecordedCall(*call))
    if not (calls or problems):
        problems.append("pytest passed, but called none of the functions with plain values")
    return Recording({id_: sorted(calls[id_], key=_by_length) for id_ in sorted(calls)}, problems)


def _by_length(call: RecordedCall) -> tuple[int, RecordedCall]:
    return len(call.before + call.arguments), call


def _test_folder(path: Path, root: Path) -> Path:
    """Returns the project's folder, or for an installed package its own, which may hold tests."""
    if "site-packages" in root.parts:
        return root / path.relative_to(root).parts[0] if path.parent != root else Path.cwd()
    return next(
        (each for each in (root, root.parent) if any((each / name).exists() for name in _MARKERS)),
        root,
    )


def _run(command: list[str], folder: Path, environment: dict[str, str], seconds: float) -> str:
    """Runs pytest, and says what went wrong, or returns "" if nothing did."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            process = psutil.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        except OSError as error:
            return f"cannot run {command[0]}: {error.strerror}"
        try:
            code = process.wait(seconds)
        except psutil.TimeoutExpired:
            return f"stopped after {seconds:g} s (--pytest-seconds). The calls so far are used"
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in (*process.children(recursive=True), process):
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
                process.wait()
        log.seek(0)
        lines = [line.strip("= \n") for line in log if line.strip()]
    if code == _NO_TESTS:
        return "it found no tests. Name their folder with --pytest-args"
    if not code:
        return ""
    # After a slip in its flags or settings, pytest ends by naming its folder.
    last_line = next((line for line in reversed(lines) if not line.startswith(_PLACES)), "")
    if "No module named pytest" in last_line:
        return f"it is not installed for {command[0]}. Install it, or name another with --python"
    cause = next((f" ({line[1:].strip()})" for line in lines if line.startswith("E  ")), "")
    return f"{last_line[:200]}{cause[:200]}. The calls that it made are used"
