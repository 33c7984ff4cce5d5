"""Does all of `study` but its calls, for both clients: the request, the run file and the bar."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from driftloop import messages
from driftloop.file_parts import FilePath
from driftloop.request_builder import Tasks, build_request, list_tasks, set_flags
from driftloop.run import Run
from driftloop.run_writer import RunWriter, claiming_run_file

# These flags of `driftloop run` configure its private server, and are in no request.
_SERVER_FLAGS = {
    "adapter",
    "cache_dir",
    "chat_template",
    "context",
    "cpu_seconds",
    "encoder",
    "encoder_device",
    "endpoint_field",
    "endpoint_header",
    "endpoint_patience",
    "entailer",
    "gpu_device",
    "gpu_layers",
    "inexact",
    "kv_cache",
    "memory_mib",
    "model_memory_mib",
    "sandbox",
    "threads",
    "unsafe_sandbox",
}
_BAR_WIDTH = 24


class Study:
    """A study gives its request, takes the events of the stream, and then gives the Run."""

    def __init__(self, flags: Mapping[str, Any], writer: RunWriter, bar: "_Bar | None") -> None:
        self._flags, self._writer, self._bar = flags, writer, bar
        self._events: list[messages.Event] = []

    def build_request(self) -> messages.RunStudyRequest:
        request = build_request(messages.RunStudyRequest, self._flags)
        set_flags(request, {"resume": self._writer.pack_earlier_run()})
        return request

    def add(self, event: messages.Event) -> None:
        self._events.append(event)
        counted = self._writer.record(event)
        if self._bar:
            for each in counted:
                self._bar.count(each)

    def collect_run(self) -> Run:
        is_resumed = any(
            each.started.resumed or each.pilot_started.resumed for each in self._events
        )
        if is_resumed and self._writer.path:  # the stream had only what the file lacked
            return Run.load(self._writer.path)
        return Run(self._events)


@contextmanager
def opening_study(
    tasks: Tasks,
    options: Mapping[str, Any],
    *,
    out: FilePath | None,
    resume: FilePath | None,
    force: bool,
    progress: bool,
) -> Iterator[Study]:
    """Holds the study's run file, as a command does, from before any work until its end."""
    for name in options:
        if name in _SERVER_FLAGS or name.removesuffix("s") in _SERVER_FLAGS:
            raise TypeError(
                f"{name!r} is set where the server starts, with `private_server` or "
                "`driftloop serve`, and not for one study"
            )
    listed = list_tasks(tasks)
    named = [*(listed or []), options.get("prompts")]
    inputs = [each for each in named if isinstance(each, str | os.PathLike)]
    out_path, resume_path = Path(out) if out else None, Path(resume) if resume else None
    with (
        claiming_run_file(out_path, resume_path, force=force, inputs=inputs),
        RunWriter(out_path or resume_path, resume_path, replaces=force) as writer,
        closing(_Bar()) as bar,
    ):
        yield Study({**options, "tasks": listed}, writer, bar if progress else None)


class _Bar:
    """Shows on standard error how many chains have ended."""

    def __init__(self) -> None:
        self._total = self._ended = self._chains_per_task = 0
        self._is_shown = False

    def count(self, event: messages.Event) -> None:
        if event.HasField("started"):
            self._chains_per_task = event.started.chains_per_task
            self._total = event.started.task_count * self._chains_per_task
        elif event.task.set_aside_reason:
            self._total -= self._chains_per_task
        elif event.task.omitted_chains:
            self._total -= event.task.omitted_chains
        elif event.HasField("chain_finished") or event.HasField("chain_error"):
            self._ended += 1
        else:
            return
        filled = "#" * (_BAR_WIDTH * self._ended // max(1, self._total))
        line = f"[{filled:<{_BAR_WIDTH}}] {self._ended} of {self._total} chains "
        print(f"\r{line}", end="", file=sys.stderr)
        self._is_shown = True

    def close(self) -> None:
        if self._is_shown:
            print(file=sys.stderr)
