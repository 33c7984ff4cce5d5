"""For each limit, a call that has a given amount of what it limits."""

import gzip
import json

from driftloop import messages as m

TASK = {"id": "a", "text": "One.", "code": "def f(x): return 1", "entry_point": "f"}
TASK["tests"] = [{"input": "1"}]
SAMPLED = {"temperature": 1}


def study(tasks=(TASK,), repeats=None, **options):
    return "run_study", m.RunStudyRequest(
        task_set={"tasks": tasks}, repeats=repeats, options=options
    )


def task_file(content):
    return "run_study", m.RunStudyRequest(task_set={"file": {"content": content}})


def tasks(count):
    return [TASK | {"id": str(n)} for n in range(count)]


def inversion(**fields):
    return "run_inversion", m.RunInversionRequest(**fields)


def solutions(count):
    content = gzip.compress(b'{"task_id":"a","solution":""}\n' * count, 1)
    return "check", m.CheckRequest(task_set={"tasks": [TASK]}, solutions={"content": content})


def texts(size, **more):
    return "compare_text", m.CompareTextRequest(first="a" * size, second="b", **more)


CALLS = {
    "request_bytes": lambda n: task_file(bytes(n)),
    "unpacked_file_bytes": lambda n: task_file(gzip.compress(b" " * 2**20) * (n // 2**20 + 1)),
    "task_bytes": lambda n: study([TASK | {"context": "#" * n}]),
    "program_bytes": lambda n: study([TASK | {"code": "#" * n}]),
    "text_bytes": texts,
    "entailment_bytes": lambda n: texts(n, entailment=True),
    "template_bytes": lambda n: study(prompts={"write": {"message": "$text" + " " * n}}),
    "prompt_bytes": lambda n: study(
        [TASK | {"text": "a" * (n // 1000 + 1)}], prompts={"write": {"message": "$text" * 1000}}
    ),
    "name_bytes": lambda n: study([TASK | {"id": "a" * n}]),
    "nesting": lambda n: task_file(b'{"a": ' * n + b"1" + b"}" * n),
    "nesting of source": lambda n: study([TASK | {"tests": [{"input": "[" * n + "]" * n}]}]),
    "max_tokens": lambda n: study(sampling={"max_tokens": n}),
    "integer_digits": lambda n: task_file(b'{"id": ' + b"1" * n + b"}"),
    "tasks": lambda n: task_file("\n".join(map(json.dumps, tasks(n))).encode()),
    "tests_per_task": lambda n: study([TASK | {"tests": [{"input": "1"}] * n}]),
    "solutions": solutions,
    "samples": lambda n: inversion(samples=n, sampling=SAMPLED),
    "cycles": lambda n: study(cycles=n),
    "repeats": lambda n: study(repeats=n, sampling=SAMPLED),
    "chains": lambda n: study(tasks(n // 2000 + 1), repeats=1000, sampling=SAMPLED),
    "input_characters": lambda n: inversion(item_set={"inputs": ["a" * n]}),
    "items": lambda n: inversion(item_set={"files": [{"name": "a.txt", "content": b"a\n" * n}]}),
    "rounds": lambda n: inversion(rounds=n),
    "attempts": lambda n: inversion(rounds=n // 40_000, samples=10, sampling=SAMPLED),
    "probe_items": lambda n: ("run_probe", m.RunProbeRequest(limit=n)),
}


def first_answer(client, method, request):
    answer = getattr(client, method)(request)
    return next(answer) if hasattr(answer, "send") else answer
