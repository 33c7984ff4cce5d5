"""Shows groups to the model, and keeps what it gives: log-likelihoods and hidden states."""

import hashlib
import json
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from driftloop_server.core.backend import Inspectable, Passage
from driftloop_server.core.protocols import States
from driftloop_server.experiments.probes.groups import Group, Item, rival_of
from driftloop_server.experiments.probes.views import OTHER_WAYS, View

_HEAD = "This is the Python function `process`.\n\n"
_CALL = "Example:\n>>> process({})\n"
_IN_CODE, _IN_WORDS = "In Python:\n\n", "In words:\n\n"
_BLOCK = 10  # groups that are read together, so that their passages share prefixes


class Probe(StrEnum):
    ANSWER = "answer"
    MATCHING = "matching"
    FEATURES = "features"


@dataclass(frozen=True)
class Measured:
    """A measured item holds what the model gave for one item.

    `scores` has the log-likelihoods of `_choices`. `states` is indexed by view, layer and width.
    """

    number: int
    group: Group
    place: int
    scores: dict[str, list[float]]
    states: States | None

    @property
    def item(self) -> Item:
        return self.group.items[self.place]

    @property
    def rival(self) -> Item:
        return self.group.items[rival_of(self.place)]


async def require_probeable(model: Inspectable, probes: Collection[Probe]) -> int:
    """Tries each call that the probes will need, so that a model that lacks one fails at once.

    Returns the number of layers if the probes need hidden states, and 0 otherwise.
    """
    trial = [Passage(_HEAD, "def")]
    if {*probes} - {Probe.FEATURES}:
        await model.log_likelihoods(trial)
    return (await model.hidden_states(trial)).shape[1] if Probe.FEATURES in probes else 0


async def measure(
    model: Inspectable, groups: Sequence[Group], probes: Collection[Probe]
) -> AsyncIterator[Measured]:
    for first in range(0, len(groups), _BLOCK):
        places = [
            (number, group, place)
            for number, group in enumerate(groups[first : first + _BLOCK], start=first)
            for place in range(len(group.items))
        ]
        choices = [_choices(group, place, probes) for _, group, place in places]
        passages = [
            *{passage: None for each in choices for offered in each.values() for passage in offered}
        ]
        scores = await model.log_likelihoods(passages) if passages else ()
        found = dict(zip(passages, map(float, scores), strict=True))
        states: Sequence[States | None] = [None] * len(places)
        if Probe.FEATURES in probes:
            shown = [
                Passage(_HEAD, g.items[place].views[v]) for _, g, place in places for v in View
            ]
            pooled = await model.hidden_states(shown)
            states = [*pooled.reshape(len(places), len(View), *pooled.shape[1:])]
        for where, each, state in zip(places, choices, states, strict=True):
            yield Measured(
                *where, {name: [*map(found.__getitem__, each[name])] for name in each}, state
            )


def prompts_sha256() -> str:
    words = [_HEAD, _CALL, _IN_CODE, _IN_WORDS, OTHER_WAYS]
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()


def _choices(group: Group, place: int, probes: Collection[Probe]) -> dict[str, list[Passage]]:
    """Returns the passages to score for one item, keyed by the fields of Probed in probed.proto."""
    pair = [group.items[index].task for index in (place, rival_of(place))]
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
