"""Builds a tiny Llama, reads documents with it, and writes it as GGUF.

The documents of a pass stand in one row without padding, and each attends to itself alone.
"""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.functional import cross_entropy, scaled_dot_product_attention
from transformers import AttentionInterface, LlamaConfig, LlamaForCausalLM

from driftloop_server.core.protocols import States
from driftloop_server.models.weights.trained import write_llama
from driftloop_server.training.cause.corpus import BEGINNING, END, MARKS, tokenizer
from driftloop_server.training.cause.design import HEAD_WIDTH, CauseDesign

Documents = Sequence[list[int]]
_CONTEXT = 2048  # far past any document, so that the usual prompts of `run` fit
_BLOCKS = 4  # with documents in order of length, these need little padding


class _Block(NamedTuple):
    """A block is a table with a row for each of some documents.

    `tokens` has the token in each cell, and `cells` has the cell of each token.
    """

    tokens: Any
    cells: Any


def new_model(design: CauseDesign, seed: int) -> Any:
    config = LlamaConfig(
        vocab_size=tokenizer().get_vocab_size(),
        hidden_size=design.width,
        intermediate_size=2 * design.width,
        num_hidden_layers=design.layers,
        num_attention_heads=design.width // HEAD_WIDTH,
        max_position_embeddings=_CONTEXT,
        initializer_range=0.5 * design.width**-0.5,
        bos_token_id=MARKS.index(BEGINNING),
        eos_token_id=MARKS.index(END),
        use_cache=False,
        attn_implementation="by_document",
    )
    torch.manual_seed(seed)
    return LlamaForCausalLM(config)


def token_losses(model: Any, documents: Documents) -> Any:
    """Returns the loss of each token but a document's first, document after document."""
    logits = model(**_inputs([document[:-1] for document in documents], model.device)).logits[0]
    wanted = torch.tensor([*chain(*(document[1:] for document in documents))], device=model.device)
    return cross_entropy(logits, wanted, reduction="none")


def hidden_states(model: Any, documents: Documents) -> States:
    """Returns each layer's mean output over a document's tokens but the first, as `probe` does.

    The result is indexed by document, layer and width.
    """
    outputs: list[Any] = []
    hooks = [
        layer.register_forward_hook(lambda _layer, _input, output: outputs.append(output[0]))
        for layer in model.model.layers
    ]
    with torch.no_grad():
        model.model(**_inputs(documents, model.device))
    for hook in hooks:
        hook.remove()
    by_document = torch.stack(outputs, dim=1).split(list(map(len, documents)))
    states: States = torch.stack([each[1:].mean(dim=0) for each in by_document]).cpu().numpy()
    return states


def write_model(model: Any, path: Path) -> None:
    write_llama(model, tokenizer(), path)


def _inputs(documents: Documents, device: Any) -> dict[str, Any]:
    lengths = torch.tensor(list(map(len, documents)), device=device)
    starts = lengths.cumsum(0) - lengths
    places = torch.arange(lengths.max(), device=device)
    blocks = []
    for block_starts, block_lengths in zip(
        starts.chunk(_BLOCKS), lengths.chunk(_BLOCKS), strict=True
    ):
        columns = places[: block_lengths.max()]
        last = block_lengths[:, None] - 1
        tokens = block_starts[:, None] - block_starts[0] + columns.minimum(last)
        blocks.append(_Block(tokens, (columns <= last).flatten().nonzero()[:, 0]))
    return {
        "input_ids": torch.tensor([[*chain(*documents)]], device=device),
        "position_ids": (places < lengths[:, None]).nonzero()[None, :, 1],
        "blocks": blocks,
    }


def _attention(
    _layer: Any, query: Any, key: Any, value: Any, _mask: Any, blocks: list[_Block], **_: Any
) -> tuple[Any, None]:
    """Pads the documents for attention alone. No token sees the padding, since it comes after."""
    rows = torch.stack([each[0].transpose(0, 1) for each in (query, key, value)], dim=1)
    attended = []
    for block, part in zip(blocks, rows.split([len(b.cells) for b in blocks]), strict=True):
        table = part.index_select(0, block.tokens.flatten()).unflatten(0, block.tokens.shape)
        heads = scaled_dot_product_attention(*table.permute(2, 0, 3, 1, 4), is_causal=True)
        attended.append(heads.transpose(1, 2).flatten(0, 1).index_select(0, block.cells))
    return torch.cat(attended)[None], None


AttentionInterface.register("by_document", _attention)
