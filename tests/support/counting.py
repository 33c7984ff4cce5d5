"""A whole experiment in one file: can the model name the number after n?

It borrows the request and the events of others, where a real one would have a proto of its own.
"""

from driftloop import messages as m
from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.experiments.cost import add_request, guess_prompt_tokens
from driftloop_server.experiments.jobs import running_jobs
from driftloop_server.runs import records
from driftloop_server.runs.conversion import to_message
from driftloop_server.runs.places import locate
from driftloop_server.stats.estimate import estimate

SAMPLING = Sampling(max_tokens=4)


class CountingExperiment:
    def __init__(self, request, session):
        self.request, self.session = request, session
        self.prompts = {n: Prompt(f"What follows {n}?") for n in range(request.item_set.limit)}

    async def prepare(self):
        [self.model] = await self.session.load(self.request.model)
        design = {"experiment": "counting", "task_count": len(self.prompts), "sampling": SAMPLING}
        await self.session.admit(to_message(m.Started, model=self.model.info, **design))

    async def estimate(self):
        cost = m.CostEstimate()
        for n, prompt in self.prompts.items():
            if not self.recorded(n):
                add_request(cost, guess_prompt_tokens(prompt), 1, SAMPLING)
        return cost

    async def run(self):
        await self.session.start()
        async with running_jobs(self.session.most_in_flight([self.request.model], 1)) as jobs:
            asked = [await jobs.start(self.ask, n) for n in self.prompts]
        metrics = {"counts_right": estimate([await each for each in asked])}
        return to_message(m.Summary, metrics=metrics, task_count=len(asked))

    async def ask(self, n):
        event = self.recorded(n)
        if not event:
            reply = await self.session.ask(self.model.backend, self.prompts[n], SAMPLING)
            made = records.generation_message(self.prompts[n], reply)
            event = m.Event(prediction=m.Prediction(test=n, generation=made))
        await self.session.emit(event)
        return event.prediction.generation.reply == str(n + 1)

    def recorded(self, n):
        earlier, place = self.session.earlier, locate(m.Event(prediction={"test": n}))
        return earlier and earlier.other_events.get(place)
