"""Makes a project's tasks, on all cores."""

import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import joblib
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.internal.conjecture import providers

from driftloop_sandbox import Limits, Sandbox, SandboxError
from driftloop_server.core.errors import NoIsolationError, ServiceError
from driftloop_server.core.limits import require_within
from driftloop_server.core.settings import Settings
from driftloop_server.core.task import Location, Task
from driftloop_server.execution.sandboxes import sandbox_for
from driftloop_server.own_code.changes import keep_changed
from driftloop_server.own_code.functions import PublicFunction, public_functions
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.reasons import SkippedError
from driftloop_server.own_code.recording import Recorded
from driftloop_server.own_code.sources import Project
from driftloop_server.own_code.task_maker import Made, TaskMaker

# A test that needs more than this would slow every study down.
_LIMITS = Limits(cpu_seconds=0.25, memory_bytes=512 << 20, value_bytes=16 << 10, timeouts=1)
_JOB = "job.pickle"


@dataclass(frozen=True)
class Skipped:
    id: str
    defined_at: Location
    reason: str


@dataclass(frozen=True)
class Coverage:
    """This is what came of a project's public functions. `line_counts` has their lines by id."""

    tasks: list[Task]
    skipped: list[Skipped]
    line_counts: dict[str, int]


class Making:
    """This lists a project's functions at once, and makes their tasks when asked.

    With `since`, it keeps only those that differ from that git revision. `problems` says why some
    files could not be read.
    """

    def __init__(self, project: Project, since: str | None = None) -> None:
        self._project = project
        with warnings.catch_warnings(action="ignore"):  # about the code that is parsed
            linker = Linker(project)
            self.functions = public_functions(project, linker)
            if since is not None:
                self.functions = keep_changed(project, self.functions, since)
        self.problems = list(linker.problems.values())
        require_within("tasks", len(self.functions), "the number of public functions")

    def outcomes(
        self, recorded: Recorded, seed: int, settings: Settings
    ) -> Iterator[Made | Skipped]:
        """Yields each function's task or reason, in order."""
        if not self.functions:
            return
        try:
            sandbox_for(settings, _LIMITS, workers=1).close()
        except SandboxError as error:
            raise NoIsolationError(str(error)) from None
        workers = max(1, min(joblib.cpu_count(), len(self.functions) // 4))
        with tempfile.TemporaryDirectory(prefix="driftloop-") as folder:
            # In a file, since a large argument would block this process until a worker has started.
            job = self._project, recorded, seed, settings
            Path(folder, _JOB).write_bytes(pickle.dumps(job))
            # Hypothesis draws on the constants of loaded modules, so it gets fresh processes.
            context = multiprocessing.get_context("spawn")
            with _blind_to_the_current_folder():
                pool = ProcessPoolExecutor(workers, context, _start, (folder,))
            others = set(multiprocessing.active_children())
            try:
                with _deaf_to_ctrl_c(), _blind_to_the_current_folder():
                    made = [pool.submit(_outcome, function.id) for function in self.functions]
                for future in made:
                    yield future.result()
            except BrokenProcessPool:
                raise ServiceError("a worker was killed, perhaps for lack of memory") from None
            except BaseException:
                # Shutting down would wait for their work. Their sandboxes end with them.
                for worker in set(multiprocessing.active_children()) - others:
                    worker.kill()
                raise
            finally:
                pool.shutdown()


@contextmanager
def _blind_to_the_current_folder() -> Iterator[None]:
    """A process that starts in this block does not import a user's random.py from there."""
    before = os.environ.get("PYTHONSAFEPATH", "")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        os.environ["PYTHONSAFEPATH"] = before


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A process that starts in this block never hears Ctrl-C. This one hears it afterwards."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


_maker: TaskMaker
_functions: dict[str, PublicFunction]


def _start(folder: str) -> None:
    global _maker, _functions
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command ends this process
    if sys.platform != "win32":  # or the programs in its sandbox would inherit the mask
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    tempfile.tempdir = folder  # which the command removes, however this process ends
    project, recorded, seed, settings = pickle.loads(Path(folder, _JOB).read_bytes())
    sandbox = set_up_worker(settings, folder)
    linker = Linker(project)
    _functions = {each.id: each for each in public_functions(project, linker)}
    _maker = TaskMaker(linker, sandbox, recorded, seed)


def set_up_worker(settings: Settings, folder: str | Path) -> Sandbox:
    """Readies this process for growing tests, and returns its sandbox. Hypothesis gets `folder`."""
    warnings.simplefilter("ignore")
    set_hypothesis_home_dir(folder)
    # Hypothesis draws on the literals of any source outside site-packages, which in a checkout is
    # ours. A seed would then give other tests after each edit, and others again from a wheel.
    vars(providers)["is_local_module_file"] = lambda _: False
    return sandbox_for(settings, _LIMITS, workers=1)


def _end_with_the_command() -> None:
    """A command that is killed cannot end its workers."""
    if command := multiprocessing.parent_process():
        command.join()
        os._exit(1)


def _outcome(id_: str) -> Made | Skipped:
    function = _functions[id_]
    try:
        return _maker.make(function)
    except SkippedError as error:
        return Skipped(function.id, function.defined_at, str(error))
    except Exception as error:  # one odd function must not cost the others
        reason = f"driftloop failed on it ({error!r}). Please report that"
        return Skipped(function.id, function.defined_at, reason)
