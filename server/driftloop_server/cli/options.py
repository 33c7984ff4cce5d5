"""Defines the flags that several commands share for what they ask of a server."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from driftloop_server.cli.config import read_config
from driftloop_server.cli.help import option
from driftloop_server.core.settings import QUICK_START_MODEL

F = TypeVar("F", bound=Callable[..., Any])

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
COUNT = click.IntRange(1, 2**31)
SEED = click.IntRange(0, 2**32 - 1)
CODEC = click.Choice(["rle", "lzw", "huffman", "ae"], case_sensitive=False)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def not_nan(_context: click.Context, _parameter: click.Parameter, value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        raise click.BadParameter("it is not a number")
    return value


operations_option = option(
    "--operations",
    type=COUNT,
    metavar="N",
    help="The most operations in a generated task that has no difficulty.  [default: 3]",
)

own_code_options = together(
    option(
        "--pytest",
        is_flag=True,
        help="Run the project's own tests on this machine, and take inputs from their calls.",
    ),
    option("--pytest-args", metavar="ARGS", help="More for pytest, run in this folder."),
    option(
        "--pytest-seconds",
        type=click.FloatRange(1, 86400),
        default=120,
        show_default=True,
        callback=not_nan,
        metavar="S",
        help="When to stop those tests.",
    ),
    option(
        "--since", metavar="REV", help="Take only the functions that differ from this git revision."
    ),
    option(
        "--python",
        metavar="PROGRAM",
        help="The interpreter that has your packages and runs your tests.  [default: driftloop's]",
    ),
)

task_options = together(
    click.argument("tasks", nargs=-1),
    own_code_options,
    option("--skip-weak", is_flag=True, help="Leave out the tasks whose tests are weak."),
    option(
        "--suite",
        type=click.Choice(["easy", "medium", "hard", "all"]),
        help="The built-in tasks to use without TASKS.  [default: easy]",
    ),
    option(
        "--language",
        metavar="NAME",
        help="For --generate: python, javascript, typescript or cpp.  [default: python]",
    ),
    option("--generate", type=COUNT, metavar="N", help="Use N fresh generated tasks."),
    option("--task-seed", type=SEED, metavar="N", help="For --generate.  [default: 0]"),
    option(
        "--difficulty",
        type=click.Choice([*map(str, range(1, 11)), "auto"]),
        metavar="1..10|auto",
        help="Generate from over 100 operations, at this difficulty. With auto, a pilot picks it.",
    ),
    option(
        "--form",
        type=click.Choice(["loop", "comprehension", "functional", "helpers"]),
        help="With --difficulty, the form of code.  [default: each in turn]",
    ),
    option(
        "--register",
        type=click.Choice(["terse", "steps", "prose"]),
        help="With --difficulty, the register of text.  [default: each in turn]",
    ),
    option(
        "--split",
        type=click.Choice(["training", "held-out"]),
        help="Generate from one side of a split by hash.  [default: both]",
    ),
    operations_option,
    option("--limit", type=COUNT, metavar="N", help="Use only the first N tasks."),
)

rule_option = option(
    "--rule",
    type=click.Choice(["strict", "published"]),
    default="strict",
    show_default=True,
    help="What counts as right: ours, or the public release's.",
)

question_options = together(
    option(
        "--length",
        type=COUNT,
        metavar="N",
        help="Generate texts of N/2 to N characters.  [default: 8 to 306]",
    ),
    rule_option,
    option("--blind", is_flag=True, help="Hide the algorithm's name from the model."),
)

model_option = option(
    "--model",
    metavar="M",
    help="A GGUF file, owner/repo:QUANT, a safetensors folder, or an OpenAI-compatible URL#NAME. "
    "With --server, an alias.  "
    f"[default: {QUICK_START_MODEL}]",
)

sampling_options = together(
    option("--system", metavar="TEXT", help="A system prompt."),
    option(
        "--temperature",
        type=float,
        help="0 is greedy.  [default: 0, or the sampling that a thinking model's file recommends]",
    ),
    option("--top-p", type=float, help="Probability mass to sample from.  [default: 1]"),
    option(
        "--top-k",
        type=click.IntRange(0, 2**31 - 1),
        metavar="N",
        help="Sample from the N likeliest tokens.  [default: 0, for all]",
    ),
    option(
        "--min-p",
        type=float,
        metavar="P",
        help="Sample from tokens at least P times as likely as the likeliest.  [default: 0]",
    ),
    option(
        "--repeat-penalty",
        type=float,
        help="Weaken tokens of the prompt and the reply by this factor.  [default: 1]",
    ),
    option(
        "--presence-penalty",
        type=float,
        help="Lower the logits of tokens that were written by this.  [default: 0]",
    ),
    option(
        "--frequency-penalty", type=float, help="The same, for each time written.  [default: 0]"
    ),
    option("--seed", type=SEED, default=0, metavar="N", help="For sampling."),
    option("--no-cache", is_flag=True, help="Generate every reply, and keep none."),
    option(
        "--thinking",
        type=click.Choice(["auto", "on", "off"]),
        default="auto",
        show_default=True,
        help="Whether the model reasons before it answers. With auto, a thinking model does.",
    ),
    option(
        "--max-thinking-tokens",
        type=COUNT,
        metavar="N",
        help="Close reasoning after N tokens, so that the model answers.  "
        "[default: 8192, or what fits]",
    ),
)

resume_option = option(
    "--resume",
    type=INPUT_FILE,
    metavar="RUN.jsonl",
    help="Continue this run file. It needs no other flag.",
)

config_option = option(
    "--config",
    type=INPUT_FILE,
    metavar="STUDY.toml",
    is_eager=True,
    expose_value=False,
    callback=read_config,
    help="Take flags from this file, whose keys are their names with underscores.",
)

dry_run_option = option(
    "--dry-run",
    is_flag=True,
    help="Only check that the run can start, and estimate its tokens and minutes.",
)

token_options = together(
    option(
        "--max-total-tokens",
        type=click.IntRange(1, 2**63),
        metavar="N",
        help="Stop, with exit code 3, once this command has used so many. It can be resumed.",
    ),
    dry_run_option,
)

force_option = option("--force", is_flag=True, help="Replace an output file that holds other work.")

run_file_options = together(
    option(
        "--out",
        type=OUTPUT_FILE,
        metavar="RUN.jsonl",
        help="The run file.  [default: runs/DATE-TIME.jsonl]",
    ),
    force_option,
)

folder_options = together(
    option(
        "--out",
        "--resume",
        "out",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="The folder for the run files and the report. What is already there is continued.  "
        "[default: runs/DATE-TIME]",
    ),
    option("--force", is_flag=True, help="Start again, and replace those run files."),
)

max_minutes_option = option(
    "--max-minutes",
    type=click.FloatRange(0, 10**6, min_open=True),
    callback=not_nan,
    metavar="M",
    help="Stop after so long, and say what is known. The same command then goes on.",
)

max_tokens_option = option(
    "--max-tokens", type=COUNT, metavar="N", help="The longest reply.  [default: 512]"
)

writer_option = option(
    "--writer",
    metavar="M",
    help="The model whose programs judge each text in the table of losses.  [default: --model]",
)

entailment_option = option(
    "--entailment", is_flag=True, help="Also judge texts by entailment. It is slow."
)

loss_options = together(
    option(
        "--only-losses", is_flag=True, help="Run only the chains of the table of losses, no cycles."
    ),
    writer_option,
)

masking_option = option(
    "--masking",
    type=click.Choice(["functions", "all", "none"]),
    default="functions",
    show_default=True,
    help="Hide comments and function names from the model, variables too, or nothing.",
)

study_options = together(
    option("--describer", metavar="M", help="Another model, to write the texts."),
    option(
        "--controls", is_flag=True, help="Run the full experiment: questions and control chains."
    ),
    option(
        "--questions", is_flag=True, help="Ask the verdict's questions, without the control chains."
    ),
    option("--only-questions", is_flag=True, help="Ask them, and run no chain at all."),
    option(
        "--via",
        metavar="LANGUAGE",
        help="Also take each program through this language and back, by text and by translation.",
    ),
    option(
        "--start",
        type=click.Choice(["text", "code", "both"]),
        default="both",
        show_default=True,
        help="What each chain starts from.",
    ),
    option("--cycles", type=COUNT, metavar="N", help="Round trips in a chain.  [default: 3]"),
    option("--repeats", type=COUNT, metavar="N", help="Sampled chains for each task and start."),
    sampling_options,
    max_tokens_option,
    masking_option,
    option("--prompts", type=INPUT_FILE, metavar="FILE.toml", help="Replace some of the prompts."),
    entailment_option,
)

decision_options = together(
    option(
        "--metric",
        metavar="NAME",
        help="The metric that decides.  [default: survival, or for RTCE pass_at_1]",
    ),
    option(
        "--margin", type=float, help="The largest difference that does not matter.  [default: 0.05]"
    ),
)

vary_option = option(
    "--vary",
    type=click.Choice(["thinking", "prompts", "sampling", "system", "kv-cache", "backend"]),
    help="Compare runs of one model that differ in this setting, and in nothing else.",
)

gate_options = together(
    option(
        "--markdown", type=OUTPUT_FILE, metavar="FILE", help="Also write the result as Markdown."
    ),
    option("--junit", type=OUTPUT_FILE, metavar="FILE", help="Also write it as JUnit XML."),
)

sarif_option = option(
    "--sarif",
    type=OUTPUT_FILE,
    metavar="FILE",
    help="Write the findings on your own code as SARIF, each with its file and line.",
)

all_metrics_option = option(
    "--all-metrics", is_flag=True, help="Print every metric and curve, not only the main ones."
)

json_option = option("--json", "as_json", is_flag=True, help="Print one JSON object.")

detach_options = together(
    option("--detach", is_flag=True, help="Leave the run to the --server, and print only its id."),
    option("--key", metavar="KEY", help="With --detach, the same key gives the same run."),
)

client_options = together(
    option(
        "--server",
        metavar="HOST:PORT",
        envvar="DRIFTLOOP_SERVER",
        help="Use a running server instead of a private one.",
    ),
    json_option,
)
