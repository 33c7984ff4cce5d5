"""Implements Python's warm parent, whose children run a program or a test script."""

import json
import site
import sys
from importlib import import_module
from itertools import chain

from driftloop_sandbox import wire
from driftloop_sandbox.inside import forking, judge, landlock, program
from driftloop_sandbox.inside.socket_channel import SocketChannel

# Programs import these so often that loading them once repays the larger fork.
_PRELOADED = ("typing", "math", "itertools", "functools", "heapq", "bisect", "string", "copy")


def main(settings_json: str) -> None:
    settings = json.loads(settings_json)
    _prepare_interpreter(settings["package_folders"])
    readable = chain(landlock.standard_library(), landlock.shared_objects(), settings["packages"])
    # The importer lists a folder before it opens anything there.
    parent = forking.ConfinedParent(settings, readable, listable=sys.path)

    def run_child(channel: SocketChannel) -> None:
        parent.load_filter()
        channel.reply(wire.READY)
        role, *job = channel.request()
        (judge.serve if role == "judge" else program.serve)(channel, *job)

    forking.limit_memory_and_files(settings["memory_bytes"], settings["printed_bytes"])
    parent.serve(run_child)


def _prepare_interpreter(package_folders: list[str]) -> None:
    for name in _PRELOADED:
        import_module(name)
    program.warm_up()
    sys.path += package_folders
    # zoneinfo looks for this package, which may not be read, and then uses the system's zones.
    sys.modules["tzdata"] = None  # type: ignore[assignment]
    sys.argv = ["program"]
    sys.set_int_max_str_digits(0)  # benchmarks expect huge integers to convert to text
    site.setquit()  # `python -S` leaves out exit()
