"""Scripted models for the transplant, and how often its rule errs on them.

transplanting.py [STUDIES]
"""

import asyncio
import sys
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from driftloop import messages
from driftloop_server.core.transplants import TransplantScores
from driftloop_server.experiments.probes.transplant.experiment import (
    choose_layers,
    measure_family,
    plan_layers,
)
from driftloop_server.experiments.probes.transplant.families import CHANCE, generated_families
from driftloop_server.experiments.probes.transplant.prompts import Source, list_donors, write_family
from driftloop_server.experiments.probes.transplant.scoring import score_family
from driftloop_server.experiments.probes.transplant.summary import decide

DEPTH = 20
LAYERS = choose_layers(DEPTH)


@cache
def written_families(seed):
    return [write_family(*numbered) for numbered in enumerate(generated_families(seed))]


@cache
def _families_by_donor(seed):
    return {list_donors(family)[0][0]: family for family in written_families(seed)}


@dataclass(frozen=True)
class Carrying:
    """A donor's state raises its own answer, by a strength that is in units of the noise.

    Attributes:
        text: The mean strength from text, and so `code` and `scrambled`.
        misreads: The share of operations whose code carries nothing.
        weak_form: A form of code that carries nothing.
        peaks: The best layer for text, and that for code.
        spread: How much strengths differ by family, by operation and by source, as logarithms.
        shared_noise: The share of the noise that all the donors of an operation have in common.
        steady_noise: The share of the noise that is the same for every receiver.
        own_answer: What a state adds to answers that begin as one of the donor's own does.
        code_liking: What every donor of code adds to a receiver's first answer.
        longest: The most tokens that a function may have and still be carried. A token is a word.
        seed: That of the request.
    """

    text: float = 2.5
    code: float = 2.5
    scrambled: float = 0.0
    misreads: float = 0.0
    weak_form: str = ""
    peaks: tuple[int, int] = (14, 14)
    spread: tuple[float, float, float] = (0.4, 0.5, 0.3)
    shared_noise: float = 0.4
    steady_noise: float = 0.3
    own_answer: float = 0.0
    code_liking: float = 0.0
    longest: int = 1000
    seed: int = 0
    study: int = 0

    async def log_likelihoods(self, passages):
        return np.zeros(len(passages))

    async def hidden_states(self, passages):
        return np.zeros((len(passages), DEPTH, 1), np.float32)

    async def transplant(self, donors, receivers):
        family = _families_by_donor(self.seed)[donors[0][0]]
        random = np.random.default_rng([self.study, family.family])
        own = np.arange(len(donors)) % 4
        is_code = np.array([donor.source != "text" for donor in family.donors])
        tokens = [len(donor.function.split()) for donor in family.donors]
        by_family, by_operation, by_source = (random.normal(0, sd, (2, 4)) for sd in self.spread)
        strengths = np.array([getattr(self, donor.source) for donor in family.donors])
        strengths = strengths * np.exp(
            by_family[0, 0] + by_operation[0, own] + by_source[is_code.astype(int), own]
        )
        strengths[is_code & (random.random(4) < self.misreads)[own]] = 0
        strengths[[donor.style == self.weak_form for donor in family.donors]] = 0
        strengths[np.array(tokens) > self.longest] = 0
        peaks = np.where(is_code, self.peaks[1], self.peaks[0])

        def draw_noise(layers):
            shared = random.normal(size=(4, layers, 4))[own]
            return _mix(shared, random.normal(size=shared.shape), self.shared_noise)

        steady, scores = draw_noise(1), []
        for receiver in receivers:
            found = _mix(steady, draw_noise(len(receiver.layers)), self.steady_noise)
            nearness = np.exp(-0.5 * ((receiver.layers - peaks[:, None]) / 3) ** 2)
            found[range(len(own)), :, own] += strengths[:, None] * nearness
            found[is_code, :, 0] += self.code_liking
            if self.own_answer:
                found += self.own_answer * _find_echoes(family, receiver)[own, None]
            scores.append(found - 20)
        return TransplantScores(scores, tokens)


def _mix(one, other, share):
    return share**0.5 * one + (1 - share) ** 0.5 * other


def _find_echoes(family, receiver):
    """Says, by operation, which of the receiver's answers begin as one of the donor's does."""
    initials = [{call.answers[own][0] for call in family.donor_calls} for own in range(4)]
    return np.array([[answer[0] in each for answer in receiver.answers] for each in initials])


def make_transplantable(model, carrying):
    """Gives a scripted backend the methods of `carrying`."""
    for name in ("log_likelihoods", "hidden_states", "transplant"):
        setattr(model, name, getattr(carrying, name))


def score_families(model, count=30):
    scored = []

    async def measure():
        for written in written_families(model.seed)[:count]:
            family = messages.Transplanted()
            family.CopyFrom(written)
            plan_layers(family, LAYERS, scored)
            await measure_family(model, family)
            scored.append(score_family(family))

    asyncio.run(measure())  # it would take longer to write out a result than to make it
    return scored


def count_findings(model, studies, families=30):
    each = (score_families(replace(model, study=study), families) for study in range(studies))
    return Counter(decide(scored, LAYERS)[0] for scored in each)


STRONG, MIDDLING, WEAK = (Carrying(text=each, code=each) for each in (2.5, 1.2, 0.55))
CASES = {
    "nothing is carried": Carrying(text=0, code=0),
    "strong, equal skill": STRONG,
    "strong, misreads 20%": replace(STRONG, misreads=0.2),
    "strong, misreads 18%": replace(STRONG, misreads=0.18),
    "middling, equal skill": MIDDLING,
    "middling, misreads 20%": replace(MIDDLING, misreads=0.2),
    "weak, equal skill": WEAK,
    "weak, misreads 20%": replace(WEAK, misreads=0.2),
    "weak, misreads 50%": replace(WEAK, misreads=0.5),
    "middling, equal skill, peaks 2 layers apart": replace(MIDDLING, peaks=(14, 12)),
    "middling, equal skill, peaks 6 layers apart": replace(MIDDLING, peaks=(14, 8)),
}


def describe_studies(model, studies):
    """Gives the share from text, how much of its lift code loses, and the findings."""
    found, shares = Counter(), {Source.TEXT: [], Source.CODE: []}
    for study in range(studies):
        scored = score_families(replace(model, study=study))
        found[decide(scored, LAYERS)[0]] += 1
        for source, own in shares.items():
            own += [family.real.picked[family.find_styles(source)].mean() for family in scored]
    text, code = map(np.mean, shares.values())
    findings = ", ".join(f"{count} {kind}" for kind, count in sorted(found.items()))
    return f"text {text:.2f}, code loses {(text - code) / (text - CHANCE):4.0%}: {findings}"


if __name__ == "__main__":
    for name, case in CASES.items():
        print(f"{name:45}", describe_studies(case, int(sys.argv[1]) if sys.argv[1:] else 100))
