"""Shows groups to the model, and keeps what it gives: log-likelihoods and hidden states."""

import hashlib
import json
from collections.abc import AsyncIterator, Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from types import MappingProxyType

from driftloop_server.core.backend import Inspectable, Passage
from driftloop_server.core.protocols import States
from driftloop_server.experiments.probes.groups import Group, ProbeItem, rival_place
from driftloop_server.experiments.probes.views import OTHER_WAYS, View

_HEAD = "This is the Python function `process`.\n\n"
_CALL = "Example:\n>>> process({})\n"
_IN_CODE, _IN_WORDS = "In Python:\n\n", "In words:\n\n"
_BLOCK = 10  # groups that are read together, so that their passages share prefixes


Scores = Mapping[str, Sequence[float]]


class Probe(StrEnum):
    ANSWER = "answer"
    MATCHING = "matching"
    FEATURES = "features"
    TRANSPLANT = "transplant"


@dataclass(frozen=True)
class Measured:
    """A measured item holds what the model gave for one item.

    `scores` has the log-likelihoods of `_choices`. `states` is indexed by view, layer and width.
    """

    number: int
    group: Group
    place: int
    scores: Scores
    states: States | None

    @property
    def item(self) -> ProbeItem:
        return self.group.items[self.place]

    @property
    def rival(self) -> ProbeItem:
        return self.group.items[rival_place(self.place)]


async def require_probeable(model: Inspectable, probes: Collection[Probe]) -> int:
    """Tries each call that the probes will need, so that a model that lacks one fails at once.

    Returns the number of layers if the probes need hidden states, and 0 otherwise.
    """
    trial = [Passage(_HEAD, "def")]
    if {*probes} - {Probe.FEATURES}:
        await model.log_likelihoods(trial)
    return (await model.hidden_states(trial)).shape[1] if Probe.FEATURES in probes else 0


async def measure(
    model: Inspectable,
    groups: Sequence[Group],
    probes: Collection[Probe],
    recorded: Mapping[str, Scores] = MappingProxyType({}),
) -> AsyncIterator[Measured]:
    """Yields each item. `recorded` has the scores of those that need not be scored, by task."""
    for first in range(0, len(groups), _BLOCK):
        block = groups[first : first + _BLOCK]
        scored, viewed = passages_to_read(block, probes, recorded)
        likelihoods = await model.log_likelihoods(scored) if scored else ()
        found = dict(zip(scored, map(float, likelihoods), strict=True))
        states = None
        if viewed:
            pooled = await model.hidden_states(viewed)
            states = iter(pooled.reshape(-1, len(View), *pooled.shape[1:]))
        for number, group in enumerate(block, start=first):
            for place, item in enumerate(group.items):
                scores = recorded.get(item.task.id)
                if scores is None:
                    choices = _choices(group, place, probes)
                    scores = {name: [found[each] for each in choices[name]] for name in choices}
                yield Measured(number, group, place, scores, next(states) if states else None)


def passages_to_read(
    groups: Sequence[Group], probes: Collection[Probe], recorded: Container[str]
) -> tuple[list[Passage], list[Passage]]:
    """Returns the passages to score, each once, and those whose hidden states are wanted."""
    scored: dict[Passage, None] = {}
    viewed: list[Passage] = []
    for group in groups:
        for place, item in enumerate(group.items):
            if item.task.id not in recorded:
                for offered in _choices(group, place, probes).values():
                    scored |= dict.fromkeys(offered)
            if Probe.FEATURES in probes:
                viewed += [Passage(_HEAD, item.views[view]) for view in View]
    return list(scored), viewed


def prompts_sha256() -> str:
    words = [_HEAD, _CALL, _IN_CODE, _IN_WORDS, OTHER_WAYS]
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()


def _choices(group: Group, place: int, probes: Collection[Probe]) -> dict[str, list[Passage]]:
    """Returns the passages to score for one item, keyed by the fields of Probed in probed.proto."""
    pair = [group.items[index].task for index in (place, rival_place(place))]
    text, code = (f"{_HEAD}{shown}\n\n" for shown in (pair[0].text, pair[0].code))

    def offered(context: str, candidates: Sequence[str]) -> list[Passage]:
        # The line's end is scored too, or a candidate would always beat one that it starts.
        return [Passage(context, f"{candidate}\n") for candidate in candidates]

    choices = {}
    if Probe.ANSWER in probes:
        outputs, call = [item.output for item in group.items], _CALL.format(group.input)
        for name, shown in (("text", text), ("code", code), ("nothing", _HEAD)):
            choices[f"outputs_given_{name}"] = offered(shown + call, outputs)
    if Probe.MATCHING in probes:
        codes, texts = [task.code for task in pair], [task.text for task in pair]
        choices["codes_given_text"] = offered(text + _IN_CODE, codes)
        choices["codes_given_nothing"] = offered(_HEAD + _IN_CODE, codes)
        choices["texts_given_code"] = offered(code + _IN_WORDS, texts)
        choices["texts_given_nothing"] = offered(_HEAD + _IN_WORDS, texts)
    return choices
