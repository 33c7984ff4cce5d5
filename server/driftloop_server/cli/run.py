"""Implements `driftloop run`."""

from typing import Any

from driftloop_server.cli import options, server_options
from driftloop_server.cli.help import command


@command(example="run tasks.jsonl --model model.gguf --out run.jsonl")
@options.task_options
@options.model_option
@options.study_options
@options.loss_options
@options.run_file_options
@options.resume_option
@options.config_option
@options.sarif_option
@options.token_options
@options.all_metrics_option
@options.detach_options
@options.client_options
@server_options.model_settings
@server_options.endpoint_settings
@server_options.scoring_settings
@server_options.sandbox_settings
def run(**flags: Any) -> None:
    """Say how many functions survive round trips through text.

    TASKS are task files or your own code. Without them it takes the built-in suite.
    """
    from driftloop import Client, messages
    from driftloop_server.cli.experiment import conduct

    conduct(messages.RunStudyRequest, Client.run_study, Client.estimate_study, **flags)
