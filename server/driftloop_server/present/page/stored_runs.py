"""Renders the pages of a server's detached runs: their list, and each one's report so far."""

import io
from collections.abc import Sequence
from pathlib import Path

from driftloop import messages
from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.present.page.environment import make_environment
from driftloop_server.present.results import detached
from driftloop_server.runs.file_names import list_judged_files, name_verdict_file
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import RunRecord

_templates = make_environment()
_templates.globals.update(detached=detached, m=messages)


def render_list(runs: Sequence[messages.RunInfo]) -> str:
    return _templates.get_template("run_list.html").render(runs=runs)


def render_report(folder: Path, found: messages.GetRunResponse) -> bytes:
    from driftloop_server.present.page import report  # only now, since matplotlib is slow to import

    info, comparison, verdict = found.run, None, None
    judged = list_judged_files(info.files, found.sweep_summary)
    if len(judged) > 1:
        comparison, runs = found.sweep_summary, _read_runs(folder, judged)
        for run, name in zip(runs, judged.values(), strict=True):
            run.name = name  # the reader marks a run that has not finished
    elif measured := found.verdict_summary.measured:
        verdict = found.verdict_summary
        runs = _read_runs(folder, {name_verdict_file(each): each for each in measured})
    else:
        runs = _read_first_run(folder, info)
    if not runs:
        return _templates.get_template("no_report.html").render(stored=info).encode()
    page = io.BytesIO()
    report.write(runs, page, comparison, verdict, stored=info)
    return page.getvalue()


def _read_runs(folder: Path, names: dict[str, str]) -> list[RunRecord]:
    return [read_run(File(name, folder / file)) for file, name in names.items()]


def _read_first_run(folder: Path, info: messages.RunInfo) -> list[RunRecord]:
    """Returns none for a run that has not got past its pilot."""
    if not (info.files and info.models):  # its journal is damaged
        return []
    try:
        return _read_runs(folder, {info.files[0]: info.models[0]})
    except BadFileError:
        if info.state == messages.STATE_FINISHED:
            raise
        return []
