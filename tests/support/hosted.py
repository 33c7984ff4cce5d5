"""Runs a study of three tasks, and 18 requests, on a loopback endpoint."""

import json
import shlex
from collections import Counter

from google.protobuf.json_format import Parse

from driftloop import messages as m
from endpoints import completion, doubler
from processes import driftloop, write_lines


def flags_for(seen, folder):
    tasks = [
        {
            "id": f"double{n}",
            "text": f"This function doubles n, take {n}",
            "code": f"def double(n):\n    return n * 2{more}",
            "entry_point": "double",
            "tests": [{"input": "3"}, {"input": "7"}],
        }
        for n, more in enumerate(["", " + 0", " * 1"])
    ]
    if not (folder / "tasks.jsonl").exists():
        write_lines(folder / "tasks.jsonl", tasks)
    return ["run", "tasks.jsonl", f"--model=it={seen.url}#real-name", "--cycles=1"]


def study(seen, folder, *flags, **options):
    return driftloop(*flags_for(seen, folder), *flags, cwd=folder, **options)


def printed_command(finished):
    [line] = [line for line in finished.stderr.splitlines() if line.startswith("  driftloop ")]
    return line


def resumed_by(finished, seen, folder):
    """Runs the command that another one printed, with the URL that it leaves out."""
    command = printed_command(finished).replace("[url]", seen.url)
    return driftloop(*shlex.split(command)[1:], cwd=folder)


def answering(fields):
    return completion(doubler(fields))


def events_in(path):
    return [Parse(line, m.Event()) for line in path.read_text().splitlines()]


def times_paid(seen):
    """Counts how often each request was answered. Its seed tells it from every other."""
    return Counter(json.dumps(fields, sort_keys=True) for fields in seen.answered)
