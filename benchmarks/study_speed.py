"""One whole study through driftloop, llama-server and, if asked, a plain loop.

A shared host's speed wanders by more than the sides differ. So they take turns of one second, each
stopped while another runs, and a side's time is the sum of its turns.
"""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack, suppress

import psutil
from platformdirs import user_cache_path
from study_sides import Driftloop, Inexact, LlamaServer, LlamaServerSweep, PlainLoop, peak_mib

from driftloop_server.core.settings import QUICK_START_MODEL
from driftloop_server.models.weights.source import LocalSource

SIDES = {
    "driftloop": Driftloop,
    "llama-server": LlamaServer,
    "plain": PlainLoop,
    "inexact": Inexact,
}


def start(name, options):
    """Starts a side. This and the next two functions run in the side's own process."""
    global side
    name, _, slots = name.partition(" -np ")
    if slots:
        side = (LlamaServerSweep if options.quants else LlamaServer)(options, int(slots))
    else:
        side = SIDES[name](options)
    began = time.perf_counter()
    side.start()
    return [os.getpid(), *([side.process.pid] if side.process else [])], {
        "start-up s": time.perf_counter() - began
    }


def study():
    side.exchanges = side.study()
    return {
        "replies": len(side.exchanges),
        "prompt tokens": sum(reply.prompt_tokens for _, reply in side.exchanges),
        "reply tokens": sum(reply.tokens for _, reply in side.exchanges),
        "peak MiB": getattr(side, "peak", 0) or peak_mib(side.process),
    }


def ask_again(count):
    asked = random.Random(0).sample(sorted(side.exchanges, key=repr), count)
    again = side.alone([prompt for prompt, _ in asked])
    equal = sum(reply.text == alone.text for (_, reply), alone in zip(asked, again, strict=True))
    return {f"of {count} equal alone": equal}


def signal_tree(pids, number):
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            for process in [*(root := psutil.Process(pid)).children(recursive=True), root]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)


def has_died(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def require_running(name, pids, study):
    """Ends the benchmark if a side has died or failed, since it would never finish."""
    if any(map(has_died, pids)):
        free = psutil.virtual_memory().available >> 20
        sys.exit(
            f"A process of the side {name} died. All sides are in memory together, and {free:,} "
            "MiB is free without it. If memory ran out, give fewer --sides."
        )
    if study.done() and study.exception():
        sys.exit(f"The side {name} failed: {study.exception()!r}")


def studies_by_turns(workers, pids):
    seconds, studies = dict.fromkeys(workers, 0.0), {}
    for name, worker in workers.items():
        signal_tree(pids[name], signal.SIGSTOP)
        studies[name] = worker.submit(study)
    while unfinished := [name for name in workers if not studies[name].done()]:
        for name in unfinished:
            signal_tree(pids[name], signal.SIGCONT)
            began = time.perf_counter()
            wait([studies[name]], timeout=1)
            seconds[name] += time.perf_counter() - began
            signal_tree(pids[name], signal.SIGSTOP)
            require_running(name, pids[name], studies[name])
    for name in workers:
        signal_tree(pids[name], signal.SIGCONT)
        require_running(name, pids[name], studies[name])
    return {name: {"study s": seconds[name]} | studies[name].result() for name in workers}


def measure(options):
    workers, pids, results = {}, {}, {}
    with ExitStack() as stack:
        for name in options.sides:
            worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            workers[name] = stack.enter_context(worker)
            pids[name], results[name] = worker.submit(start, name, options).result()
            stack.callback(signal_tree, pids[name], signal.SIGKILL)  # it also ends a stopped one
        for name, figures in studies_by_turns(workers, pids).items():
            if count := min(options.alone, figures["replies"]):
                figures |= workers[name].submit(ask_again, count).result()
            results[name] |= figures
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-server", required=True, help="the program")
    parser.add_argument("--model", default=QUICK_START_MODEL)
    parser.add_argument("--quants", help="run a sweep of these, such as F16,Q8_0,Q4_0")
    parser.add_argument("--questions", action="store_true", help="ask the verdict's questions")
    parser.add_argument("--tasks", type=int, default=48)
    parser.add_argument("--cycles", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--alone", type=int, default=100, help="prompts to ask again, one by one")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES)[:2])
    parser.add_argument(
        "--slots", type=int, nargs="+", default=[16, 64], help="one llama-server runs for each"
    )
    parser.add_argument("--server-flags", default="", help="more, as in --server-flags=--no-repack")
    options = parser.parse_args()
    models = [options.model]
    if options.quants:
        models = [f"{options.model.partition(':')[0]}:{name}" for name in options.quants.split(",")]
        options.sides, options.alone = list(SIDES)[:2], 0
    if options.questions:
        options.alone = 0  # asking again would lack the questions' limit on tokens
    if "llama-server" in options.sides:
        options.sides.remove("llama-server")
        options.sides += [f"llama-server -np {slots}" for slots in options.slots]
    options.ggufs = [
        LocalSource.parse(model).gguf(user_cache_path("driftloop")) for model in models
    ]
    options.gguf = options.ggufs[0]
    results = measure(options)
    for name, figures in results.items():
        print(f"{name}:", ", ".join(f"{round(v, 1):,} {k}" for k, v in figures.items()), flush=True)
    ours = results.pop("driftloop", None)
    for name, theirs in results.items() if ours else ():
        ratio = theirs["study s"] / ours["study s"]
        # Each side's replies lead its chains elsewhere, so the sides do not write equally much.
        by_token = ratio * ours["reply tokens"] / theirs["reply tokens"]
        print(f"{ratio:.2f} times as fast as {name}, and {by_token:.2f} times by reply token")


if __name__ == "__main__":
    main()
