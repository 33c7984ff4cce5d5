"""Runs continuous batching on one thread.

Each running job offers its unread tokens and a draft of those after them, and the planner takes the
rows that make the best pass.
"""

import threading
from itertools import zip_longest
from weakref import WeakKeyDictionary

from driftloop_server.core.activity import ACTIVITY
from driftloop_server.models.llama.batch import Logits
from driftloop_server.models.llama.context import Context, Span
from driftloop_server.models.llama.drafts import Drafter, Guess
from driftloop_server.models.llama.planner import Offer, plan_pass
from driftloop_server.models.llama.replay import Replay
from driftloop_server.models.llama.scheduler import Job, Scheduler
from driftloop_server.models.llama.sequence import Sequence
from driftloop_server.models.llama.token_tree import shared_length

_WORTH_WAITING_FOR = 4  # tokens that a prompt could share, if it waited until another is read
_SHORTEST_DRAFT = 3


class Engine:
    """An engine generates the replies of the sequences that are submitted to it.

    With `shortcuts`, it shares the prefixes of prompts and drafts tokens. Both need a model that
    can rewind.
    """

    def __init__(self, context: Context, *, shortcuts: bool) -> None:
        self._context = context
        self._kv_cache = context.kv_cache
        self._drafter = Drafter() if shortcuts else None
        self._scheduler = Scheduler(context.kernels.pass_cost)
        self._running: list[Job] = []
        self._seq_ids: dict[Job, int] = {}
        self._leaders: dict[Job, tuple[Job, int]] = {}  # with the tokens that the two share
        self._counted = WeakKeyDictionary[Job, int]()
        self._work = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._loop, name="engine", daemon=True)
        self._thread.start()

    def submit(self, sequence: Job) -> None:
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
                self._leaders.clear()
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
                self._find_leader(sequence)
                self._running.append(sequence)

    def _find_leader(self, job: Job) -> None:
        """Makes the job wait for another of its call that is about to read much of its start."""
        others = [other for other in self._running if other.call_id == job.call_id]
        if not (self._drafter and others):
            return
        shareable = job.tokens[: job.first_output]
        leader = max(others, key=lambda other: shared_length(shareable, other.tokens))
        shared = shared_length(shareable, leader.tokens)
        if shared > self._kv_cache.most_shared(shareable) + _WORTH_WAITING_FOR:
            self._leaders[job] = leader, shared

    def _step(self) -> None:
        spans = self._spans(self._scheduler.due(self._running))
        every_logits = self._context.decode(list(spans.values()))
        self._count_tokens(spans)
        self._scheduler.charge({job: len(span.tokens) for job, span in spans.items()})
        for (job, span), logits in zip(spans.items(), every_logits, strict=True):
            if isinstance(job, Replay):
                self._replay(job, span, logits)
            elif span.outputs and job.is_healing:
                self._heal(job, span, logits)
            elif span.outputs:
                self._advance(job, span, logits)

    def _count_tokens(self, spans: dict[Job, Span]) -> None:
        """Counts as usage does: a shared prefix for each job, and no guess that was wrong."""
        for job, span in spans.items():
            reached = min(self._kv_cache.length(span.seq_id), len(job.tokens))
            ACTIVITY.tokens += max(0, reached - self._counted.get(job, 0))
            self._counted[job] = max(reached, self._counted.get(job, 0))

    def _spans(self, due: list[Job]) -> dict[Job, Span]:
        if not self._context.rewinds:
            return self._recurrent_spans(due)
        ready = [job for job in due if not self._is_waiting(job)]
        kernels = self._context.kernels
        longest_draft = max(_SHORTEST_DRAFT, 2 * kernels.most_rows // len(ready))
        spans = [self._span(job, kernels.pass_tokens) for job in ready]
        drafts = [self._draft(*pair, longest_draft) for pair in zip(ready, spans, strict=True)]
        offers = [
            Offer(
                [1.0] * len(span.tokens) + [guess.chance for guess in draft],
                self._kv_cache.length(span.seq_id),
            )
            for span, draft in zip(spans, drafts, strict=True)
        ]
        planned = {}
        for index, rows in plan_pass(offers, kernels).items():
            seq_id, tokens, outputs = self._span(ready[index], rows)
            guesses = [guess.token for guess in drafts[index][: rows - len(tokens)]]
            planned[ready[index]] = Span(seq_id, [*tokens, *guesses], outputs + len(guesses))
        return planned

    def _recurrent_spans(self, due: list[Job]) -> dict[Job, Span]:
        """A recurrent state depends on how the prompt was cut, so each piece has its own pass."""
        most = self._context.kernels.pass_tokens
        for job in due:
            seq_id, tokens, outputs = self._span(job, most)
            if len(tokens) == 1:
                continue
            if outputs and isinstance(job, Sequence):  # its last token joins the other replies
                return {job: Span(seq_id, tokens[:-1], 0)}
            return {job: Span(seq_id, tokens, outputs)}
        # llama.cpp batches recurrent sequences only if their ids are consecutive.
        writers = sorted(due[:most], key=self._seq_ids.__getitem__)
        return {job: self._span(job, 1) for job in writers}

    def _is_waiting(self, job: Job) -> bool:
        if job not in self._leaders:
            return False
        leader, shared = self._leaders[job]
        read = self._kv_cache.length(self._seq_ids[leader]) if leader in self._seq_ids else 0
        if read < shared and leader in self._running:
            return True
        del self._leaders[job]
        return False

    def _span(self, job: Job, most: int) -> Span:
        """Returns the job's next tokens.

        A sequence is opened only when its turn comes, so that it can share what was read before.
        """
        if job not in self._seq_ids:
            shareable = job.tokens[: job.first_output] if self._drafter else []
            self._seq_ids[job] = self._kv_cache.open(shareable)
            if self._drafter:
                self._drafter.read(job.tokens)
        seq_id = self._seq_ids[job]
        start = self._kv_cache.length(seq_id)
        tokens = job.tokens[start : start + most]
        return Span(seq_id, tokens, max(0, len(tokens) - max(0, job.first_output - start)))

    def _draft(self, job: Job, span: Span, longest: int) -> list[Guess]:
        """Returns guesses at the tokens after the span, if that reaches the reply."""
        if not (self._drafter and isinstance(job, Sequence) and span.outputs) or job.is_healing:
            return []
        room = self._context.kernels.pass_tokens - len(span.tokens)
        return list(self._drafter.guesses(job.tokens, min(longest, room, job.tokens_left - 1)))

    def _replay(self, replay: Replay, span: Span, rows: Logits) -> None:
        read = self._kv_cache.length(span.seq_id)
        try:
            for place, logits in enumerate(rows, read - len(rows)):
                replay.take(place, logits)
        except FloatingPointError as error:
            replay.listener(error)
            self._release(replay)
            return
        if read < len(replay.tokens):
            return
        follower = replay.follower
        if not follower:
            self._release(replay)
            return
        self._running[self._running.index(replay)] = follower
        self._seq_ids[follower] = self._seq_ids.pop(replay)
        self._forget_undone(follower, span)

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
        elif kept < self._kv_cache.length(span.seq_id):
            # A recurrent model cannot forget tokens, so it reads the whole prompt again.
            self._kv_cache.close(self._seq_ids.pop(sequence))

    def _advance(self, sequence: Sequence, span: Span, rows: Logits) -> None:
        """Takes a token from each row, for as long as the draft guessed the one before."""
        guesses = span.tokens[len(span.tokens) - len(rows) + 1 :]
        for logits, guess in zip_longest(rows, guesses):
            was_thinking = sequence.is_thinking
            goes_on = sequence.advance(logits)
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

    def _release(self, sequence: Job) -> None:
        self._running.remove(sequence)
        self._leaders.pop(sequence, None)
        if sequence in self._seq_ids:
            self._kv_cache.close(self._seq_ids.pop(sequence), keep=bool(self._drafter))
