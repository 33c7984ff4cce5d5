"""Several examples in one pass, which reads their common start once.

Most of an example is the codec's source. Each token sees just its own example's earlier tokens, at
their own positions, so the gradient is that of the examples apart.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from driftloop_server.models.memory import shared_length
from driftloop_server.tuning.base_model import Tokens

_PACK_TOKENS = 1024  # attention grows with its square, and then outweighs what is shared


@dataclass
class Pack:
    """`paths` has the rows of each example. The row `asked[n]` should predict `wanted[n]`."""

    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)
    asked: list[int] = field(default_factory=list)
    wanted: list[int] = field(default_factory=list)

    def add(self, example: Tokens, shared: int) -> None:
        """Its first `shared` tokens are those of the example before."""
        own = (example.prompt + example.reply)[shared:-1]
        start = self.paths[-1][:shared] if shared else []
        self.paths.append(path := [*start, *range(len(self.tokens), len(self.tokens) + len(own))])
        self.tokens += own
        self.positions += range(shared, shared + len(own))
        self.asked += path[len(example.prompt) - 1 :]
        self.wanted += example.reply

    def loss(self, model: Any) -> Any:
        """Summed over the replies' tokens."""

        def tensor(values: object) -> Any:
            return torch.tensor(values, device=model.device)

        visible = torch.zeros((len(self.tokens),) * 2, dtype=torch.bool, device=model.device)
        for path in map(tensor, self.paths):
            visible[path[:, None], path] = True
        logits = model(
            input_ids=tensor([self.tokens]),
            position_ids=tensor([self.positions]),
            attention_mask=visible.tril()[None, None],
            logits_to_keep=tensor(self.asked),
            use_cache=False,
        ).logits[0]
        return torch.nn.functional.cross_entropy(
            logits.float(), tensor(self.wanted), reduction="sum"
        )


def packs_of(examples: Iterable[Tokens]) -> Iterator[Pack]:
    pack, previous = Pack(), list[int]()
    for example in sorted(examples):
        shared = shared_length(previous, example.prompt)
        added = len(example.prompt) + len(example.reply) - shared
        if pack.tokens and len(pack.tokens) + added > _PACK_TOKENS:
            yield pack
            pack, shared = Pack(), 0
        pack.add(example, shared)
        previous = example.prompt
    yield pack
