"""Jobs that share a worker with one that crashes it."""

import asyncio

from driftloop_server.core.backend import Prompt, Provenance, Reply, Sampling
from driftloop_server.core.errors import BackEndDownError
from driftloop_server.models.workers.backend import WorkerBackend
from driftloop_server.models.workers.worker import WorkerLostError


class Fragile:
    """The prompt "crash" loses every job that is under way."""

    crashes = 0

    async def do(self, job, on_text=None):
        if not job.method:
            return Provenance("", "", "", "", 1, 1, 0, 1, True)
        before = self.crashes
        await asyncio.sleep(0)
        self.crashes += job.arguments["prompt"].message == "crash"
        await asyncio.sleep(0)
        if self.crashes != before:
            raise WorkerLostError
        return Reply("fine")


def test_a_prompt_that_crashes_the_worker_fails_alone():
    async def main():
        shared = Fragile(), asyncio.Lock(), asyncio.get_running_loop()
        one, other = [await asyncio.to_thread(WorkerBackend, alias, *shared) for alias in "ab"]
        asked = (one, "crash"), (one, "hello"), (other, "hello")
        replies = (model.generate(Prompt(text), Sampling()) for model, text in asked)
        return await asyncio.gather(*replies, return_exceptions=True)

    failure, *others = asyncio.run(main())
    assert (type(failure), others) == (BackEndDownError, [Reply("fine")] * 2)
