"""Packs several examples into one pass, which reads their common prefix once.

Most of an example is the codec's source. Each token sees just its own example's earlier tokens, at
their own positions, so the gradient is that of the examples apart.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch

from driftloop_server.models.llama.token_tree import pack_trees
from driftloop_server.training.tune.base_model import Tokens

_PACK_TOKENS = 1024  # attention grows with its square, and then outweighs what is shared


def packed_losses(model: Any, examples: Sequence[Tokens]) -> Iterator[Any]:
    """Yields the loss of each pass, summed over the tokens of its replies."""
    tensor = partial(torch.tensor, device=model.device)
    read = [example.prompt + example.reply[:-1] for example in examples]
    for tree in pack_trees(read, rows=_PACK_TOKENS, paths=len(examples)):
        visible = torch.zeros((len(tree.tokens),) * 2, dtype=torch.bool, device=model.device)
        asked: list[int] = []
        wanted: list[int] = []
        for number, path in tree.paths.items():
            visible[tensor(path)[:, None], tensor(path)] = True
            asked += path[len(examples[number].prompt) - 1 :]
            wanted += examples[number].reply
        logits = model(
            input_ids=tensor([tree.tokens]),
            position_ids=tensor([tree.positions]),
            attention_mask=visible.tril()[None, None],
            logits_to_keep=tensor(asked),
            use_cache=False,
        ).logits[0]
        yield torch.nn.functional.cross_entropy(logits.float(), tensor(wanted), reduction="sum")
