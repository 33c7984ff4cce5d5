"""Lists every operation. Their wordings are model-written."""

from driftloop_server.tasks.graded.operations import (
    dictionaries,
    lists,
    machines,
    numbers,
    pairs,
    strings,
    words,
)

OPERATIONS = tuple(
    operation
    for module in (numbers, strings, lists, words, dictionaries, pairs, machines)
    for operation in module.OPERATIONS
)
