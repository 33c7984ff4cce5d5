"""Runs continuous batching on one thread. A pass reads a prompt or extends every reply."""

import threading
from collections import deque
from itertools import zip_longest

from driftloop_server.models.llama.context import Context, Logits, Span
from driftloop_server.models.llama.drafts import Drafter
from driftloop_server.models.llama.scheduler import PASS_COST, Scheduler
from driftloop_server.models.llama.sequence import Sequence

# In a wider pass, a guess costs as much as the token that it might save.
_DRAFTING_REPLIES, _DRAFTED_ROWS = 4, 16


class Engine:
    """An engine generates the replies of the sequences that are submitted to it.

    With `shortcuts`, it shares the prefixes of prompts and drafts tokens. Both need a model that
    can rewind.
    """

    def __init__(self, context: Context, *, shortcuts: bool) -> None:
        self._context, self._kv_cache = context, context.kv_cache
        self._drafter = Drafter() if shortcuts else None
        self._scheduler = Scheduler()
        self._running = deque[Sequence]()
        self._seq_ids: dict[Sequence, int] = {}
        self._work = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._loop, name="engine", daemon=True)
        self._thread.start()

    def submit(self, sequence: Sequence) -> None:
        with self._work:
            self._scheduler.add(sequence)
            self._work.notify()

    def close(self) -> None:
        with self._work:
            self._closed = True
            self._work.notify()
        self._thread.join()

    def _loop(self) -> None:
        while self._admit():
            try:
                self._step()
            except Exception as error:
                self._kv_cache.clear()
                self._seq_ids.clear()
                while self._running:
                    self._running.pop().listener(error)

    def _admit(self) -> bool:
        """Fills the free slots, waiting until there is work. Returns False once closed."""
        with self._work:
            while not self._closed:
                for sequence in [running for running in self._running if running.cancelled]:
                    self._release(sequence)
                self._fill_slots()
                if self._running:
                    return True
                self._work.wait()
        return False

    def _fill_slots(self) -> None:
        """Starts a sequence only if the KV cache could hold it and all others at their longest."""
        while self._scheduler.waiting and len(self._running) < self._context.slots:
            sequence = self._scheduler.next_beside(self._running)
            promised = sum(each.most_tokens for each in (sequence, *self._running))
            if self._running and promised > self._context.most_cells and not sequence.cancelled:
                return
            self._scheduler.take(sequence)
            if not sequence.cancelled:
                self._running.append(sequence)

    def _step(self) -> None:
        due = self._scheduler.due(self._running)
        spans = self._prompt_piece(due) or self._reply_spans(due)
        every_logits = self._context.decode(list(spans.values()))
        self._scheduler.charge({sequence: len(span.tokens) for sequence, span in spans.items()})
        for (sequence, span), logits in zip(spans.items(), every_logits, strict=True):
            if span.outputs and sequence.is_healing:
                self._heal(sequence, span, logits)
            elif span.outputs:
                self._advance(sequence, span, logits)

    def _prompt_piece(self, due: list[Sequence]) -> dict[Sequence, Span]:
        """Returns the next piece of a prompt. The prompt's last token goes with the replies.

        A piece has the pass to itself, since a recurrent state depends on how the prompt was cut.
        """
        for sequence in due:
            start = self._kv_cache.length(seq_id := self._seq_id_of(sequence))
            if piece := sequence.tokens[start:-1][: self._context.pass_tokens]:
                return {sequence: Span(seq_id, piece, outputs=0)}
        return {}

    def _seq_id_of(self, sequence: Sequence) -> int:
        """Returns the sequence's id in the KV cache.

        It is opened only when its turn comes, so that it can share what was read just before.
        """
        if sequence not in self._seq_ids:
            shareable = sequence.tokens[:-1] if self._drafter else []
            self._seq_ids[sequence] = self._kv_cache.open(shareable)
            if self._drafter:
                self._drafter.read(sequence.tokens)
        return self._seq_ids[sequence]

    def _reply_spans(self, due: list[Sequence]) -> dict[Sequence, Span]:
        writers = due[: self._context.pass_tokens]
        self._running.rotate(-len(writers))  # for when they do not all fit one pass
        room = _DRAFTED_ROWS // len(writers) - 1 if len(writers) <= _DRAFTING_REPLIES else 0
        worth_a_row = len(writers) / (len(writers) + PASS_COST)
        spans = {}
        # llama.cpp batches recurrent sequences only if their ids are consecutive.
        for sequence in sorted(writers, key=self._seq_ids.__getitem__):
            tokens = sequence.tokens[-1:]
            if self._drafter and not sequence.is_healing:
                most = min(room, sequence.tokens_left - 1)
                tokens += self._drafter.draft(sequence.tokens, most, worth_a_row)
            spans[sequence] = Span(self._seq_ids[sequence], tokens, outputs=len(tokens))
        return spans

    def _heal(self, sequence: Sequence, span: Span, rows: Logits) -> None:
        """Takes a step in the choice of the prompt's end, and forgets the tokens that it undid."""
        if sequence.advance(rows[0]):
            self._forget_undone(sequence, span)
        else:
            self._release(sequence)

    def _forget_undone(self, sequence: Sequence, span: Span) -> None:
        kept = self._kv_cache.shared_with(span.seq_id, sequence.tokens[:-1])
        if self._context.rewinds:
            self._kv_cache.rewind(span.seq_id, kept)
        elif kept < self._kv_cache.length(span.seq_id):  # so the prompt is read again
            self._kv_cache.close(self._seq_ids.pop(sequence))

    def _advance(self, sequence: Sequence, span: Span, rows: Logits) -> None:
        """Takes a token from each row, for as long as the draft guessed the one before."""
        for logits, guess in zip_longest(rows, span.tokens[1:]):
            was_thinking, goes_on = sequence.is_thinking, sequence.advance(logits)
            if self._drafter:
                self._drafter.learn(sequence.tokens)
            if not goes_on:
                self._release(sequence)
                return
            if was_thinking and not sequence.is_thinking:  # the answer's start has been added
                self._forget_undone(sequence, span)
                return
            if sequence.tokens[-1] != guess:
                self._kv_cache.rewind(span.seq_id, len(sequence.tokens) - 1)
                return

    def _release(self, sequence: Sequence) -> None:
        self._running.remove(sequence)
        if sequence in self._seq_ids:
            self._kv_cache.close(self._seq_ids.pop(sequence), keep=bool(self._drafter))
