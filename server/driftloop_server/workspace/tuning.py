"""Trains the adapter of `driftloop tune`, and writes it into its folder."""

from typing import Any

import click
from rich.progress import Progress

from driftloop_server.training.tune.base_model import BaseModel
from driftloop_server.training.tune.examples import TrainingSet
from driftloop_server.training.tune.export import write_adapter
from driftloop_server.training.tune.folder import TuningFolder
from driftloop_server.training.tune.recipe import Recipe
from driftloop_server.training.tune.training import Training


def train_adapter(
    base: BaseModel, examples: TrainingSet, recipe: Recipe, folder: TuningFolder, progress: Progress
) -> dict[str, Any]:
    """Goes on from the folder's checkpoint, and returns what the command's result gains."""
    room = base.config.max_position_embeddings
    every = [base.tokens(example.question, example.reply) for example in examples.examples]
    fitting = [tokens for tokens in every if len(tokens.prompt) + len(tokens.reply) <= room]
    if not fitting:
        raise click.ClickException(f"no example fits the model's {room} tokens. Lower --length")
    if too_long := len(every) - len(fitting):
        click.echo(f"Left out {too_long} examples, as they pass the model's context.", err=True)
    training = Training(base.weights(), fitting, recipe, folder.checkpoint)
    if done := len(training.losses):
        click.echo(f"Going on from step {done} of {training.steps}.", err=True)
    bar = progress.add_task("Training", total=training.steps, completed=done)
    for step, loss in enumerate(training.run(), start=done + 1):
        progress.update(bar, description=f"Loss {loss:.3f}, steps:", completed=step)
        if progress.disable:
            click.echo(f"Step {step} of {training.steps}: loss {loss:.3f}", err=True)
    training.model.save_pretrained(folder.peft, save_embedding_layers=False)
    write_adapter(training.model, folder.adapter)
    return {
        "examples": len(fitting),
        "adapter": str(folder.adapter),
        "losses": training.losses,
        "longest_prompt_tokens": max(len(tokens.prompt) for tokens in fitting),
        "longest_reply_tokens": max(len(tokens.reply) for tokens in fitting),
    }
