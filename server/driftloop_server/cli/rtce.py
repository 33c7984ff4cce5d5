"""Implements `driftloop rtce`."""

from pathlib import Path
from typing import Any

import click
import cloup

from driftloop_server.cli import options, server_options
from driftloop_server.cli.help import Command, option
from driftloop_server.cli.options import COUNT

FOUR_TASKS = ["output", "input", "output_inverted", "input_inverted"]


@cloup.group()
def rtce() -> None:
    """Run RoundTripCodeEval.

    It asks whether a model can run a lossless codec in its head, both ways.
    """


@rtce.command(cls=Command, example="rtce run --codec rle --limit 20 --out rtce.jsonl")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=options.INPUT_FILE)
@option("--codec", "codecs", type=options.CODEC, multiple=True, help="Repeat it.  [default: all]")
@option(
    "--task",
    "tasks",
    type=click.Choice([*FOUR_TASKS, "chained"]),
    multiple=True,
    help="Repeat it.  [default: all]",
)
@option(
    "--limit", type=COUNT, metavar="N", help="Items for each codec.  [default: 250, or all in FILE]"
)
@option("--input-seed", type=options.SEED, metavar="N", help="For generated texts.")
@options.question_options
@option("--direct", is_flag=True, help="Make the model answer at once, without reasoning.")
@option("--rounds", type=click.IntRange(0, 2**31), metavar="N", help="Of self-reflection.")
@option("--steered", is_flag=True, help="Reflect only on wrong answers, and say they are.")
@options.model_option
@option("--samples", type=COUNT, metavar="N", help="Sampled replies to each question.")
@options.sampling_options
@option(
    "--max-tokens",
    type=COUNT,
    metavar="N",
    help="The longest reply.  [default: 512, or more for long texts]",
)
@options.run_file_options
@options.resume_option
@options.token_options
@options.detach_options
@options.client_options
@server_options.model_settings
@server_options.endpoint_settings
def run(**flags: Any) -> None:
    """Ask the questions, on generated texts or those of each FILE.

    A FILE holds the released instances, JSON Lines with `input`, or as .txt one text a line.
    """
    from driftloop import Client, messages
    from driftloop_server.cli.experiment import conduct

    conduct(messages.RunInversionRequest, Client.run_inversion, Client.estimate_inversion, **flags)


@rtce.command(cls=Command, example="rtce score replies.jsonl")
@click.argument("file", type=options.INPUT_FILE)
@options.rule_option
@options.client_options
def score(file: Path, rule: str, server: str | None, as_json: bool) -> None:
    """Judge replies, without a model.

    FILE has lines of {"codec", "task", "input", "reply"}, where `input` is always the plain text.
    It may also be a run file.
    """
    from driftloop import messages
    from driftloop.request_builder import build_request
    from driftloop_server.cli import connection, output
    from driftloop_server.present.results.rtce import scored_document

    request = build_request(messages.ScoreAnswersRequest, {"rule": rule})
    with connection.connected(server, {}) as client:
        scored = client.score_answer_file(file, request)
    output.show(scored_document(scored), scored, as_json)
