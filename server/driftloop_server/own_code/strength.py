"""Measures how well tests tell a wrong program from a right one."""

from collections.abc import Sequence
from dataclasses import replace

from driftloop_server.core.task import TestStrength
from driftloop_server.languages.python.syntax import Function
from driftloop_server.own_code.branches import Tracer
from driftloop_server.own_code.conditions import unvaried_parameters
from driftloop_server.own_code.mutants import make_mutants
from driftloop_server.own_code.shortcuts import passing_shortcut
from driftloop_server.own_code.trials import Bench, Trial

_ADVICE = "Add another example, if any would differ"
_MUTANTS = 25
_FEWEST_TESTS = 5
_LEAST_SCORE = 0.7
_LEAST_COVERAGE = 0.5


def measure_strength(
    bench: Bench, tracer: Tracer, trials: Sequence[Trial], measured: Sequence[Function], seed: int
) -> tuple[TestStrength, list[str]]:
    """Returns the strength, and what its author should know. The function is `measured[0]`."""
    mutants = make_mutants(bench.code, {each.name for each in measured}, _MUTANTS, seed)
    caught = sum(not replace(bench, code=each).passes(trials) for each in mutants)
    score = caught / max(1, len(mutants))
    coverage = tracer.coverage(trials)
    notes = []
    if shortcut := passing_shortcut(bench, trials):
        notes.append(f"it is weak, as a program that {shortcut} passes. {_ADVICE}")
    elif unvaried := unvaried_parameters([each.call for each in trials], measured[0]):
        notes.append(f"it is weak, as no test varies {unvaried[0]}. {_ADVICE}")
    falls_short = len(trials) < _FEWEST_TESTS or score < _LEAST_SCORE or coverage < _LEAST_COVERAGE
    is_weak = falls_short or bool(notes)
    return TestStrength(round(coverage, 3), round(score, 3), len(mutants), is_weak), notes
