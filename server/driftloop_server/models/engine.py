"""Continuous batching on one owning thread. A pass reads a prompt or extends every reply."""

import threading
from collections import Counter, deque
from collections.abc import Hashable
from itertools import islice, zip_longest

from driftloop_server.models.context import Context, Logits, Span
from driftloop_server.models.drafts import Drafter
from driftloop_server.models.sequence import Sequence

_DRAFTED_ROWS = 16  # in a wider pass, a guess costs as much as the token it might save
_PASS_COST = 3  # what a pass costs before its first row, in rows


class Engine:
    """`shortcuts` shares the starts of prompts and drafts tokens. Both need a model to rewind."""

    def __init__(self, context: Context, *, shortcuts: bool) -> None:
        self._context, self._memory = context, context.memory
        self._drafter = Drafter() if shortcuts else None
        self._waiting: dict[Hashable, deque[Sequence]] = {}  # by caller, longest unserved first
        self._running = deque[Sequence]()
        self._tracks: dict[Sequence, int] = {}
        self._work = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._loop, name="engine", daemon=True)
        self._thread.start()

    def submit(self, sequence: Sequence) -> None:
        with self._work:
            self._waiting.setdefault(sequence.caller, deque()).append(sequence)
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
                self._memory.clear()
                self._tracks.clear()
                while self._running:
                    self._running.pop().listener(error)

    def _admit(self) -> bool:
        """Fills the free slots, waiting until there is work. False once closed."""
        with self._work:
            while not self._closed:
                for sequence in [own for own in self._running if own.cancelled]:
                    self._release(sequence)
                while self._waiting and len(self._running) < self._context.slots:
                    if not (sequence := self._next_in_turn()).cancelled:
                        self._running.append(sequence)
                if self._running:
                    return True
                self._work.wait()
        return False

    def _next_in_turn(self) -> Sequence:
        """From the caller that holds the fewest slots, and among equals by turns."""
        held = Counter(sequence.caller for sequence in self._running)
        caller = min(self._waiting, key=held.__getitem__)
        queue = self._waiting.pop(caller)
        if len(queue) > 1:
            self._waiting[caller] = queue
        return queue.popleft()

    def _step(self) -> None:
        if any(map(self._read_some, self._running)):
            return
        spans = self._reply_spans()
        every_logits = self._context.decode(list(spans.values()))
        for (sequence, span), logits in zip(spans.items(), every_logits, strict=True):
            self._advance(sequence, span, logits)

    def _read_some(self, sequence: Sequence) -> bool:
        """Reads a piece of the prompt, if any is left but the last token, which needs logits.

        It has the pass to itself, since a recurrent state depends on how the prompt was cut.
        """
        if sequence not in self._tracks:
            self._tracks[sequence] = self._memory.open(
                sequence.tokens[:-1] if self._drafter else []
            )
            if self._drafter:
                self._drafter.read(sequence.tokens, 0)
        start = self._memory.length(track := self._tracks[sequence])
        if piece := sequence.tokens[start:-1][: self._context.pass_tokens]:
            self._context.decode([Span(track, piece, outputs=0)])
        return bool(piece)

    def _reply_spans(self) -> dict[Sequence, Span]:
        writers = list(islice(self._running, self._context.pass_tokens))
        self._running.rotate(-len(writers))
        room = _DRAFTED_ROWS // len(writers) - 1
        worth_a_row = len(writers) / (len(writers) + _PASS_COST)
        spans = {}
        # llama.cpp batches recurrent tracks only where their numbers run on.
        for sequence in sorted(writers, key=self._tracks.__getitem__):
            tokens = sequence.tokens[-1:]
            if self._drafter:
                most = min(room, sequence.tokens_left - 1)
                tokens += self._drafter.draft(sequence.tokens, most, worth_a_row)
            spans[sequence] = Span(self._tracks[sequence], tokens, outputs=len(tokens))
        return spans

    def _advance(self, sequence: Sequence, span: Span, rows: Logits) -> None:
        """Takes a token from each row, for as long as the draft guessed the one before."""
        for logits, guess in zip_longest(rows, span.tokens[1:]):
            goes_on = sequence.advance(logits)
            if self._drafter:
                self._drafter.learn(sequence.tokens)
            if not goes_on:
                self._release(sequence)
                return
            if sequence.tokens[-1] != guess:
                self._memory.rewind(span.track, len(sequence.tokens) - 1)
                return

    def _release(self, sequence: Sequence) -> None:
        self._running.remove(sequence)
        if sequence in self._tracks:
            self._memory.close(self._tracks.pop(sequence), keep=bool(self._drafter))
