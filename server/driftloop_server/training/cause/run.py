"""Trains the model of one arm and seed, measures it, and leaves both in the run's folder."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from statistics import fmean
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.protocols import States, Vector
from driftloop_server.experiments.probes.features import bags_of_tokens
from driftloop_server.training.cause import corpus
from driftloop_server.training.cause.design import Arm
from driftloop_server.training.cause.folder import TrainingRun
from driftloop_server.training.cause.held_out import GROUP_SIZE, RIVALS, HeldOutItem, held_out_items
from driftloop_server.training.cause.model import (
    hidden_states,
    new_model,
    token_losses,
    write_model,
)
from driftloop_server.training.cause.readout import readout_scores
from driftloop_server.training.tune.trainer import Trainer, require_device

_PASS = 32  # documents
_MATCHED = 400  # items


class Pretraining(Trainer):
    """Trains a new model on an arm's documents. A step's loss is the mean over all its tokens."""

    def __init__(self, model: Any, run: TrainingRun, arm: Arm) -> None:
        self._run = run
        self._arm = arm
        design = run.design
        super().__init__(
            model,
            steps=design.steps,
            learning_rate=design.learning_rate,
            job=[astuple(design), arm.name, run.seed],
            checkpoint=run.checkpoint,
        )

    def _parts_of_loss(self, step: int) -> Iterator[Any]:
        batch = corpus.make_batch(self._arm, self._run.seed, step, self._run.design.batch)
        yield token_losses(self.model, sorted(batch, key=len)).mean()


def carry_out(run: TrainingRun, device: str) -> None:
    """Does a run on one thread, so that its figures do not depend on the number of cores."""
    if not run.path.is_dir():
        raise BadRequestError(f"a worker cannot see {run.path}. Give --out a shared folder")
    require_device(device)
    began = time.process_time()
    with threadpool_limits(limits=1):
        torch.set_num_threads(1)
        model = new_model(run.design, run.seed).to(device)
        items = held_out_items(run.design.functions, run.seed)
        if run.arm:
            training = Pretraining(model, run, run.arm)
            list(training.run())
            write_model(model, run.model)
            last_steps = 1 + training.steps // 20
            scores = {"training_loss": fmean(training.losses[-last_steps:])}
        else:
            bags = _readouts(items, lambda passages: bags_of_tokens(passages)[:, None])
            scores = {f"bag_{name}": score for name, score in bags.items()}
        scores |= _readouts(items, lambda passages: _states_alone(model, passages))
        scores |= _matching(model, items[:_MATCHED])
    run.finish(scores | {"cpu_seconds": time.process_time() - began})


def _readouts(
    items: Sequence[HeldOutItem], represent: Callable[[list[str]], States | Vector]
) -> dict[str, float]:
    scores: dict[str, float] = {}
    for source in corpus.TextAndCode._fields:
        found = readout_scores(items, represent([getattr(i.function, source) for i in items]))
        scores |= {f"{kind}_from_{source}": score for kind, score in found.items()}
        scores[f"from_{source}"] = fmean(found.values())
    return scores


def _states_alone(model: Any, passages: list[str]) -> States:
    documents = [corpus.join_document(corpus.tokenize(passage), [])[:-1] for passage in passages]
    passes = range(0, len(documents), _PASS)
    return np.concatenate([hidden_states(model, documents[at : at + _PASS]) for at in passes])


@torch.no_grad()  # type: ignore[untyped-decorator]
def _matching(model: Any, items: Sequence[HeldOutItem]) -> dict[str, float]:
    """Says how often a text or a program is likelier after its own other half than a rival's."""
    texts, codes = ([corpus.tokenize(item.function[at]) for item in items] for at in (0, 1))
    scores = {}
    for name, given, asked in (("code_for_text", texts, codes), ("text_for_code", codes, texts)):
        right = []
        for at in range(0, len(items), GROUP_SIZE):
            contexts = [at, at + RIVALS["order"][0]]
            documents = [corpus.join_document(given[other], asked[at]) for other in contexts]
            losses = token_losses(model, documents).split([len(each) - 1 for each in documents])
            own, rival = (each[-len(asked[at]) - 1 :].sum().item() for each in losses)
            right.append(own < rival)
        scores[name] = fmean(right)
    return scores
