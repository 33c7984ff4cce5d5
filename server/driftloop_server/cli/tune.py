"""Implements `driftloop tune`."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftloop_server.cli import options
from driftloop_server.cli.help import command, option
from driftloop_server.cli.options import COUNT, F
from driftloop_server.cli.rtce import FOUR_TASKS
from driftloop_server.core import shell
from driftloop_server.core.errors import ServiceError
from driftloop_server.core.extras import missing_extra
from driftloop_server.core.limits import LIMITS
from driftloop_server.core.settings import QUICK_START_MODEL
from driftloop_server.training.tune.recipe import Recipe

if TYPE_CHECKING:
    from driftloop_server.training.tune.base_model import BaseModel

_USUAL_MAX_TOKENS = 512
_USUAL_CONTEXT = 8192


def _recipe_option(flag: str, description: str, **more: Any) -> Callable[[F], F]:
    default = getattr(Recipe, flag.removeprefix("--").replace("-", "_"))
    return option(flag, default=default, show_default=True, help=description, **more)


@command(example="tune --codec rle --out tuned/rle")
@option("--codec", type=options.CODEC, default="rle", show_default=True, help="One codec.")
@option(
    "--model",
    default=QUICK_START_MODEL.partition(":")[0],
    show_default=True,
    metavar="M",
    help="A repository or a folder of safetensors.",
)
@option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="For the set, the checkpoint and the adapter.  [default: tuned/CODEC]",
)
@option(
    "--inputs",
    type=COUNT,
    default=250,
    show_default=True,
    metavar="N",
    help="Training texts. Each gives four examples.",
)
@options.question_options
@option(
    "--exclude",
    type=options.INPUT_FILE,
    multiple=True,
    metavar="FILE",
    help="Test inputs to keep out of the set: your own, or the released ones. Generated ones are.",
)
@option("--data-only", is_flag=True, help="Write the set, and train nothing.")
@_recipe_option("--rank", "Of the adapter.", type=click.IntRange(1, 512), metavar="N")
@_recipe_option("--epochs", "Passes over the set.", type=click.IntRange(1, 1000), metavar="N")
@_recipe_option("--batch", "Examples in a step.", type=COUNT, metavar="N")
@_recipe_option(
    "--learning-rate",
    "The peak of a cosine schedule.",
    type=click.FloatRange(0, 1, min_open=True),
    callback=options.not_nan,
    metavar="R",
)
@_recipe_option("--seed", "For the texts and the training.", type=options.SEED, metavar="N")
@option("--device", default="cpu", show_default=True, metavar="D", help="Or cuda, or cuda:N.")
@option("--force", is_flag=True, help="Start afresh, replacing what the folder holds.")
@option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def tune(
    codec: str,
    model: str,
    out: Path | None,
    inputs: int,
    length: int | None,
    rule: str,
    blind: bool,
    exclude: tuple[Path, ...],
    data_only: bool,
    device: str,
    force: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """Train a LoRA adapter on traces of a codec, and export it as GGUF.

    The same command goes on from its checkpoint.
    """
    from driftloop.file_parts import read_files
    from driftloop_server.cli import output
    from driftloop_server.cli.flags import reading_inputs
    from driftloop_server.core.files import File
    from driftloop_server.training.tune.examples import training_set
    from driftloop_server.training.tune.folder import TuningFolder
    from driftloop_server.workspace import destinations

    if not data_only and (refusal := missing_extra("tune", "training")):
        raise click.ClickException(refusal)
    sys.set_int_max_str_digits(LIMITS["integer_digits"])
    folder, recipe = TuningFolder(out or Path("tuned", codec)), Recipe(**choices)
    with reading_inputs():
        files = [File(sent.name, sent.content) for sent in read_files(exclude)]
    shared: dict[str, Any] = {"length": length or 0, "rule": rule, "blind": blind}
    try:
        examples = training_set(codec, inputs=inputs, seed=recipe.seed, test_files=files, **shared)
        is_own = partial(folder.can_go_on_with, examples.lines())
        outputs = [destinations.Destination(file, is_own) for file in folder.files]
        destinations.claim(outputs, force=force, inputs=exclude)
        # A model that cannot be trained is refused before --force deletes anything.
        base = None if data_only else _load_base_model(model, device)
        folder.begin(examples.lines(), afresh=force)
        for reason, count in examples.left_out.items():
            click.echo(f"Left out {count} examples, as {reason}.", err=True)
        result: dict[str, Any] = {"set": str(folder.set), "examples": len(examples.examples)}
        if base:
            from driftloop_server.workspace.tuning import train_adapter  # it imports torch

            with output.progress() as progress:
                result |= train_adapter(base, examples, recipe, folder, progress)
    except ServiceError as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"cannot write in {folder.path}: {error.strerror}") from None
    if as_json:
        output.print_json(result)
    else:
        _show(result, model, folder.path, {"codec": codec, **shared})


def _load_base_model(model: str, device: str) -> "BaseModel":
    from driftloop_server.training.tune.base_model import BaseModel

    return BaseModel(model, device)


def _show(result: Mapping[str, Any], model: str, folder: Path, asked: Mapping[str, Any]) -> None:
    click.echo(f"Wrote {result['set']}, with {result['examples']} examples to train on.")
    if "adapter" not in result:
        return
    losses = result["losses"]
    click.echo(
        f"Wrote {result['adapter']}. The loss went from {losses[0]:.3f} to {losses[-1]:.3f}.\n"
        "To compare before and after, on inputs that it has not seen:\n"
    )
    run = ["driftloop", "rtce", "run", f"--model={model}"]
    for name, value in asked.items():
        if value is True:
            run.append(f"--{name}")
        elif value:
            run.append(f"--{name}={value}")
    # Never below the usual limit, or cutting off the base model would pass for a gain.
    reply = max(_USUAL_MAX_TOKENS, result["longest_reply_tokens"] * 5 // 4)
    prompt = result["longest_prompt_tokens"] * 5 // 4
    run.append(f"--max-tokens={reply}")
    if prompt + 3 * reply > _USUAL_CONTEXT:  # no room for the chained trip
        run += [f"--task={task}" for task in FOUR_TASKS]
        run.append(f"--context={prompt + reply}")
    before, after = folder / "before.jsonl", folder / "after.jsonl"
    for arguments in (
        [*run, f"--out={before}"],
        [*run, f"--adapter={result['adapter']}", f"--out={after}"],
        ["driftloop", "compare", str(before), str(after)],
    ):
        click.echo(f"    {shell.joined(arguments)}")
