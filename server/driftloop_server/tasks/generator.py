"""Generates tasks on one list of integers, as `--generate` does without a difficulty."""

from random import Random

from driftloop_server.core.calls import checkpoint
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import Task
from driftloop_server.tasks.composition import Stage, name_of, output_of, task_of, tests_of, text_of
from driftloop_server.tasks.operations import AGGREGATES, TRANSFORMS
from driftloop_server.tasks.splits import Split, assign_split

DEFAULT_OPERATIONS = 3
MAX_OPERATIONS = 8
_MAX_REJECTIONS = 3000  # in a row, which only happens when nearly every composition is used


def generated_tasks(
    count: int, seed: int, operations: int, split: Split | None = None
) -> list[Task]:
    """Returns `count` different tasks. A smaller count gives the start of the same sequence."""
    require_within("tasks", count, "the number of tasks")
    if count < 1 or not 1 <= operations <= MAX_OPERATIONS:
        raise BadRequestError(
            f"the generator needs a `count` of at least 1, and 1 to {MAX_OPERATIONS} `operations`"
        )
    random = Random(seed)
    inputs = [random_numbers(random) for _ in range(60)]
    behaviours = {repr(inputs)}  # that of doing nothing
    tried: set[str] = set()
    tasks: list[Task] = []
    rejections = 0
    while len(tasks) < count:
        checkpoint()
        stages = random_stages(random, operations)
        if (rejections := rejections + 1) > _MAX_REJECTIONS:
            raise BadRequestError(
                f"only {len(tasks)} different tasks were found. Allow more operations"
            )
        if (name := name_of(stages)) in tried:
            continue
        tried.add(name)
        if split and assign_split(name) is not split:
            continue
        behaviour = repr([output_of(stages, numbers) for numbers in inputs])
        if behaviour not in behaviours and (tests := tests_of(stages, random.sample(inputs, 60))):
            behaviours.add(behaviour)
            tasks.append(task_of(stages, text_of(stages, random.choice), tests))
            rejections = 0
    return tasks


def random_numbers(random: Random) -> list[int]:
    pool = random.sample(range(-9, 16), 7)  # few, so that numbers repeat
    return random.choices(pool, k=random.randint(1, 9))


def random_stages(random: Random, most: int) -> list[Stage]:
    chosen = random.sample(TRANSFORMS, random.randint(1, most))
    if random.random() < 0.35:
        chosen[-1] = random.choice(AGGREGATES)
    return [Stage(operation, random.choice(operation.parameters)) for operation in chosen]
