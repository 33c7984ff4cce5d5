"""A server that keeps runs, whose scripted model can be held at any reply."""

import asyncio
import json
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

from doubling import request, task
from driftloop import Client
from driftloop import messages as m
from driftloop_server.core.backend import Reply
from driftloop_server.core.settings import Settings
from in_process import in_process
from processes import eventually
from scripted import ScriptedBackend

TASKS = [task(id=f"double {n}") for n in range(4)]
STUDY = request(TASKS, starts=[m.MODALITY_CODE], cycles=1)
STUDY.parallel = 1
REPLIES = 2 * len(TASKS)  # each chain is at a fixed point after two


class HeldBackend(ScriptedBackend):
    """It is faithful. Once it has given `allowed` replies, it waits until that is raised."""

    def __init__(self):
        super().__init__()
        self.allowed, self.given, self.is_waiting = 10**9, 0, threading.Event()

    async def generate(self, prompt, sampling, on_text=None):
        while self.given >= self.allowed:
            self.is_waiting.set()
            await asyncio.sleep(0.005)
        self.given += 1
        text = "\n    return n * 2" if "```" in prompt.prefill else " doubles n"
        return Reply(text, prompt_tokens=9, tokens=1)


@contextmanager
def keeping(folder, model=None, aliases=("a",), **listener):
    model = model or HeldBackend()

    def load(server):
        for number, each in enumerate(server.catalog.models.values()):
            each.loaded, each.unload = HeldBackend() if number else model, lambda: None
            known = {"weights_sha256": str(number) * 64, "weights_bytes": (9 - number) << 24}
            each.loaded.provenance = replace(model.provenance, **known)

    settings = Settings(models=[f"{alias}=nowhere" for alias in aliases], cpu_seconds=0.3)
    listener = {"runs_dir": str(folder), "http_listen": "127.0.0.1:0", **listener}
    with in_process(settings, load, **listener) as server, Client(server.address) as client:
        url = f"http://{server.http_address}"
        yield SimpleNamespace(server=server, client=client, model=model, url=url)


def start_held(kept, replies, wanted=STUDY, **options):
    """Starts a run, and returns its id once the model has given so many replies."""
    kept.model.allowed = kept.model.given + replies
    kept.model.is_waiting.clear()
    run_id = kept.client.start_run(wanted, **options).run_id
    eventually(kept.model.is_waiting.is_set)
    return run_id


def fetch(url, body=None, headers=(), context=None):
    """Returns the status, headers and body of an HTTP request. A dictionary is posted as JSON."""
    headers = dict(headers)
    if isinstance(body, dict):
        body, headers = json.dumps(body).encode(), {"content-type": "application/json", **headers}
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    try:
        response = opener.open(urllib.request.Request(url, body, headers))
    except urllib.error.HTTPError as refused:
        response = refused
    with response:
        return SimpleNamespace(
            status=response.status, headers=response.headers, body=response.read()
        )
