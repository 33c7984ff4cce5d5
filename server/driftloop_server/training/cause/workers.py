"""Carries out runs side by side, in processes of this machine or as tasks on Ray."""

import logging
import multiprocessing.connection
import os
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import joblib

from driftloop_server.core.errors import BackEndDownError, BadRequestError, NoRoomError
from driftloop_server.core.memory import free_bytes
from driftloop_server.training.cause.design import CauseDesign
from driftloop_server.training.cause.folder import TrainingRun

_LOST = "a worker died, perhaps for lack of memory. Repeat the command to go on"


def workers_for(design: CauseDesign, device: str, asked: int | None) -> int:
    """Returns how many runs this machine does at once, or refuses if its memory is too small."""
    if device != "cpu":
        return asked or 1
    free = free_bytes()
    fitting = free // design.training_bytes
    if fitting < (asked or 1):
        raise NoRoomError(
            f"each worker needs about {design.training_bytes / 2**30:,.1f} GiB, and "
            f"{free / 2**30:,.1f} are free. Lower --workers, --width, --layers or --batch"
        )
    return asked or min(fitting, int(joblib.cpu_count()))


def on_this_machine(
    runs: Sequence[TrainingRun], device: str, workers: int
) -> Generator[TrainingRun, None, None]:
    """Yields each run as it finishes."""
    if min(workers, len(runs)) <= 1:
        yield from (_carried_out(run, device) for run in runs)
        return
    context = multiprocessing.get_context("spawn")
    watched, held = context.Pipe(duplex=False)
    with ProcessPoolExecutor(workers, context, _end_with, (watched,)) as pool:
        try:
            for future in as_completed([pool.submit(_carried_out, run, device) for run in runs]):
                yield future.result()
        except BrokenProcessPool:
            raise BackEndDownError(_LOST) from None
        finally:
            held.close()


def on_ray(
    runs: Sequence[TrainingRun], device: str, address: str
) -> Generator[TrainingRun, None, None]:
    """Yields each run as it finishes. Each takes one core, and one GPU unless on the CPU."""
    import ray

    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise BackEndDownError(f"cannot join Ray at {address}: {error}") from None
    try:
        gpus = 0 if device == "cpu" else 1
        if gpus and not ray.cluster_resources().get("GPU"):
            raise BadRequestError("no node of the cluster has a GPU")
        task = ray.remote(num_cpus=1, num_gpus=gpus)(_carried_out)
        waiting = [task.remote(run, device) for run in runs]
        while waiting:
            [finished], waiting = ray.wait(waiting)
            yield ray.get(finished)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError:
        raise BackEndDownError(_LOST) from None
    finally:
        ray.shutdown()


def _carried_out(run: TrainingRun, device: str) -> TrainingRun:
    import torch  # imported late, as it takes seconds and only a worker needs it

    from driftloop_server.training.cause.run import carry_out

    try:
        carry_out(run, device)
    except torch.OutOfMemoryError:
        raise NoRoomError(f"{device} is out of memory. Lower --workers or --batch") from None
    return run


def _end_with(pipe: Any) -> None:
    """Ends this worker when the pipe closes, so it cannot outlive the command however that ends."""

    def watch() -> None:
        multiprocessing.connection.wait([pipe])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
