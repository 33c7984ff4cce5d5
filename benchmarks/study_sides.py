"""Defines three ways to generate a study's replies.

Each can start, run the study, and answer prompts one at a time.

The peers walk driftloop's own loop, so they get its prompts, stop strings and fixed-point stop.
They only generate. driftloop also runs every program, embeds every text and computes the summary.
"""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psutil

from driftloop import Client, messages
from driftloop_server.core.backend import Prompt, Provenance, Reply, Sampling, Thinking
from driftloop_server.core.language import Masking
from driftloop_server.core.settings import FEW_SLOTS, Settings
from driftloop_server.experiments.cycle.chain import walk
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.experiments.cycle.questions import (
    make_questions,
    tests_not_to_guess,
    tests_to_ask,
)
from driftloop_server.experiments.cycle.step_sources import GeneratedSteps
from driftloop_server.languages import language_named
from driftloop_server.runs.ids import ChainId, Modality
from driftloop_server.tasks.generator.drawing import graded_tasks
from driftloop_server.tasks.suite import suite_tasks

PYTHON = language_named("python")
GREEDY = Sampling(thinking=Thinking.OFF)  # the peers' prompts make a model answer at once
QUESTION_TASKS = {"seed": 0, "difficulty": 2}
CONTEXT = 1024  # for the peers, which take all their memory at the start


def peak_mib(server):
    """Sums the peak resident sets of a server and its children, or else of this process."""
    process = psutil.Process(server and server.pid)
    files = (Path(f"/proc/{member.pid}/status") for member in [process, *process.children(True)])
    peaks = (re.findall(r"VmHWM:\s+(\d+)", file.read_text()) for file in files)
    return sum(int(peak) for found in peaks for peak in found) / 1024


def list_questions(count):
    """Yields each question that a study of so many generated tasks asks, with its task."""
    tasks_asked = 0
    for task in graded_tasks(count, **QUESTION_TASKS):
        masked = PYTHON.mask_task(task, Masking.FUNCTIONS)
        values = [PYTHON.read_literal(test.output) for test in task.tests]
        if asked := tests_to_ask(masked, values):
            unguessed = tests_not_to_guess(asked, tasks_asked)
            tasks_asked += 1
            for question in make_questions(masked, values, asked, unguessed=unguessed):
                yield masked, question


class Peer:
    chains_in_flight = 1

    def __init__(self, options):
        from driftloop_server.models.llama import native
        from driftloop_server.models.llama.tokenizer import Tokenizer

        self.options, self.process = options, None
        self.tokenizer = Tokenizer(native.load_weights(options.gguf, vocabulary_only=True))

    def study(self):
        """Runs the study, and returns each prompt with its reply."""
        exchanges, threads = [], ThreadPoolExecutor(self.chains_in_flight)

        class Backend:
            prefills = deterministic = True
            provenance = Provenance()

            async def generate(_, prompt, sampling, on_text):  # noqa: N805
                reply = await asyncio.wrap_future(threads.submit(self.reply_to, prompt, sampling))
                exchanges.append((prompt, reply))
                return reply

        step_source = GeneratedSteps(
            dict.fromkeys(Modality, Backend()), Prompts.defaults(PYTHON), GREEDY
        )

        async def chain(room, masked, start):
            chain = ChainId(masked.task.id, start)
            origin, plan = step_source.origin(masked, chain), chain.plan(self.options.cycles)
            async with room:
                async for _ in walk(
                    origin, partial(step_source.translate, masked, chain), plan, True
                ):
                    pass

        async def chains():
            tasks = suite_tasks("all")[: self.options.tasks]
            masked_tasks = [PYTHON.mask_task(task, Masking.FUNCTIONS) for task in tasks]
            room = asyncio.Semaphore(self.chains_in_flight)
            await asyncio.gather(
                *(chain(room, s, start) for s in masked_tasks for start in Modality)
            )

        async def questions():
            asked = list_questions(self.options.tasks)
            await asyncio.gather(*(step_source.ask(*each) for each in asked))

        asyncio.run(questions() if self.options.questions else chains())
        return exchanges

    def alone(self, prompts):
        return [self.reply_to(prompt, GREEDY) for prompt in prompts]


class PlainLoop(Peer):
    """Runs one chain after another, on llama-cpp-python's `Llama` class with its defaults."""

    def start(self):
        from llama_cpp import Llama

        threads = dict.fromkeys(["n_threads", "n_threads_batch"], self.options.threads)
        self.llama = Llama(str(self.options.gguf), n_ctx=CONTEXT, verbose=False, **threads)

    def reply_to(self, prompt, sampling):
        tokens = self.tokenizer.prompt_tokens(prompt)
        answer = self.llama.create_completion(
            tokens, temperature=0, max_tokens=sampling.max_tokens, stop=list(prompt.stop)
        )
        [choice], used = answer["choices"], answer["usage"]["completion_tokens"]
        return Reply(choice["text"], choice["finish_reason"] == "length", len(tokens), used)


class LlamaServer(Peer):
    """Runs llama-server with its prompt cache on.

    Every chain is queued at once, so its slots never wait.
    """

    chains_in_flight = 256

    def __init__(self, options, slots=FEW_SLOTS):
        super().__init__(options)
        self.slots = slots

    def start(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        flags = {
            "--model": self.options.gguf,
            "--port": self.port,
            "--parallel": self.slots,
            "--ctx-size": self.slots * CONTEXT,
            "--threads": self.options.threads,
        }
        command = [self.options.llama_server, *(str(x) for flag in flags.items() for x in flag)]
        command += getattr(self.options, "server_flags", "").split()
        # Importing our engine shortens OpenMP's spin, and the peer is to keep its default.
        environment = {key: value for key, value in os.environ.items() if key != "GOMP_SPINCOUNT"}
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment)
        while self.process.poll() is None:
            with suppress(OSError):
                return self.ask("health")
            time.sleep(0.05)
        raise RuntimeError(f"llama-server ended with {self.process.returncode} as it started")

    def reply_to(self, prompt, sampling):
        tokens = self.tokenizer.prompt_tokens(prompt)
        greedy = {"temperature": 0, "samplers": ["top_k"], "top_k": 1}
        request = {"prompt": tokens, "n_predict": sampling.max_tokens, "stop": prompt.stop}
        answer = self.ask("completion", json.dumps(request | greedy).encode())
        truncated = answer["stop_type"] == "limit"
        return Reply(answer["content"], truncated, len(tokens), answer["tokens_predicted"])

    def ask(self, path, body=None):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/{path}", body) as response:
            return json.load(response)


class LlamaServerSweep:
    """Starts llama-server for each model in turn, and runs the study on it."""

    process, peak = None, 0

    def __init__(self, options, slots):
        self.options, self.slots = options, slots

    def start(self):
        pass

    def study(self):
        exchanges = []
        for path in self.options.ggufs:
            server = LlamaServer(Namespace(**vars(self.options) | {"gguf": path}), self.slots)
            server.start()
            with server.process:
                exchanges += server.study()
                self.peak = max(self.peak, peak_mib(server.process))
                server.process.terminate()
        return exchanges


class Driftloop:
    """Runs `driftloop serve` with an empty cache, and calls it over gRPC."""

    inexact = False

    def __init__(self, options):
        self.options, self.cache = options, tempfile.TemporaryDirectory()

    def start(self):
        command = [sys.executable, "-m", "driftloop_server", "serve", "--listen", "127.0.0.1:0"]
        command += [f"--model={path}" for path in self.options.ggufs]
        command += ["--threads", str(self.options.threads), "--max-loaded", "1"]
        command += ["--cache-dir", self.cache.name, *["--inexact"] * self.inexact]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        logs = map(json.loads, self.process.stderr)
        self.address = next(log["address"] for log in logs if log["event"] == "serving")
        threading.Thread(target=self.process.stderr.read, daemon=True).start()  # or the pipe fills

    def study(self, task_set=None):
        request = messages.RunStudyRequest(
            task_set=task_set or {"suite": "all", "limit": self.options.tasks},
            options={"cycles": self.options.cycles},
        )
        if self.options.questions:
            generated = {"generate": {"count": self.options.tasks, **QUESTION_TASKS}}
            request = messages.RunStudyRequest(task_set=generated, only_questions=True)
        request.options.sampling.thinking = messages.THINKING_OFF
        with Client(self.address, retries=0) as client:
            if self.options.ggufs[1:]:  # without the run for noise, which the peer has not
                whole = messages.RunSweepRequest(study=request, no_noise=True, all_tasks=True)
                events = client.run_sweep(whole)
            else:
                events = client.run_study(request)
            made = [
                each
                for event in events
                for each in (
                    event.step.generation,
                    event.prediction.generation,
                    event.prediction.first_try,
                )
            ]
        return [
            (
                Prompt(
                    generation.prompt.message,
                    generation.prompt.prefill,
                    tuple(generation.prompt.stop),
                ),
                Reply(generation.reply, False, generation.prompt_tokens, generation.reply_tokens),
            )
            for generation in made
            if generation.prompt_tokens
        ]

    def alone(self, prompts):
        from driftloop_server.models.llama.model import LlamaModel

        settings = Settings(parallel=1, threads=self.options.threads, inexact=self.inexact)
        with closing(LlamaModel(self.options.gguf, settings)) as model:
            return [asyncio.run(model.generate(prompt, GREEDY)) for prompt in prompts]


class Inexact(Driftloop):
    inexact = True
