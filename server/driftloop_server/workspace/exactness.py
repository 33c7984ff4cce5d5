"""Asks a model for the same replies together and one at a time, as a user's study would."""

from dataclasses import dataclass

from rich.progress import Progress

from driftloop import Client, messages

# Sampled, because a draw turns on far smaller differences than the likeliest token does.
_SAMPLING = messages.Sampling(temperature=1, max_tokens=24, thinking=messages.THINKING_OFF)
_TASKS = 8


@dataclass(frozen=True)
class Exactness:
    """Records how many replies were equal alone and batched.

    `exact` also needs the model to have passed its check at loading.
    """

    model: str
    exact: bool
    replies: int
    equal_replies: int


def check_exactness(client: Client, alias: str, progress: Progress) -> Exactness:
    request = messages.RunStudyRequest(
        task_set=messages.TaskSet(limit=_TASKS),
        options=messages.Options(model=alias, cycles=1, no_cache=True, sampling=_SAMPLING),
    )
    model, together = _collect_replies(client, request, progress, "Generating together")
    request.parallel = 1
    _, alone = _collect_replies(client, request, progress, "Generating one at a time")
    equal, asked = len(together.items() & alone.items()), len(together.keys() & alone.keys())
    return Exactness(model.alias, model.exact and 0 < equal == asked, asked, equal)


def _collect_replies(
    client: Client, request: messages.RunStudyRequest, progress: Progress, description: str
) -> tuple[messages.ModelInfo, dict[object, str]]:
    model, replies = messages.ModelInfo(), dict[object, str]()
    bar = progress.add_task(description, total=2 * _TASKS)
    for event in client.run_study(request):
        if event.HasField("started"):
            model = event.started.model
        elif event.HasField("chain_finished"):
            progress.advance(bar)
        elif (step := event.step).HasField("generation"):
            place = step.task_id, step.start, step.index, step.generation.prompt.message
            replies[place] = step.generation.reply
    progress.remove_task(bar)
    return model, replies
