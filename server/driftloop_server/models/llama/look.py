"""Looks once at how a model begins a reply, where its template does not show whether it thinks."""

from pathlib import Path

from driftloop_server.models.files import Note
from driftloop_server.models.llama.context import Context, Span
from driftloop_server.models.llama.tokenizer import Tokenizer

# A model that decides for each message would think about this one.
_QUESTION = "How many primes below 500 have digits whose sum is 14?"
_MOST_TOKENS = 32


def find_opening(
    context: Context,
    files: list[Path],
    cache: Path,
    tokenizer: Tokenizer,
    before: str,
    after: str,
    openings: list[str],
) -> str:
    """Returns the opening with which the greedy reply begins, or "". The answer is remembered."""
    note = Note(cache, files, about=(_QUESTION, before, after, openings))
    if remembered := note.read():
        return remembered.decode(errors="replace").removeprefix(">")
    opening = _first_words(
        context, tokenizer, tokenizer.in_turn(before, _QUESTION, after), openings
    )
    note.write(f">{opening}".encode())
    return opening


def _first_words(
    context: Context, tokenizer: Tokenizer, prompt: list[int], openings: list[str]
) -> str:
    seq_id = context.kv_cache.open()
    unread = prompt
    written = b""
    try:
        for _ in range(min(_MOST_TOKENS, context.most_cells - len(prompt))):
            most = context.kernels.pass_tokens
            for start in range(0, len(unread), most):
                [logits] = context.decode([Span(seq_id, unread[start : start + most])])
            unread = [int(logits[0].argmax())]
            written += tokenizer.piece(unread[0])
            text = written.decode(errors="ignore").lstrip()
            for opening in openings:
                if text.startswith(opening):
                    return opening
            if not any(opening.startswith(text) for opening in openings):
                break
        return ""
    finally:
        context.kv_cache.close(seq_id)
