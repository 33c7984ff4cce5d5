"""Gathers the tests that a function could have, and looks for more where an outcome has few."""

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from driftloop_sandbox import Result, Status
from driftloop_server.languages.python.syntax import Function
from driftloop_server.own_code import reasons
from driftloop_server.own_code.borrowing import Arguments, borrowed_calls
from driftloop_server.own_code.branches import Tracer, without_ties
from driftloop_server.own_code.conditions import Condition, conditions_on, known_arguments
from driftloop_server.own_code.growing import grown
from driftloop_server.own_code.reasons import NoInputsError, SkippedError
from driftloop_server.own_code.trials import Bench, Trial, looked_at_the_clock, went_well

_GROWN = 160
_GROWN_AGAIN = 120
_ROUNDS = 2
_VARIED = 60
_ENOUGH = 14  # trials for one case, which is a branch or one of a few outcomes
_WRONG_KIND = {"TypeError", "AttributeError"}  # any code raises these, each in its own places
_FEW = 6  # up to this many outcomes are cases, as True and False are, and not just values


class Gathering:
    """A gathering tries inputs on the reference, and keeps those on which it works.

    Attributes:
        notes: What the function's author should know of its examples.
    """

    def __init__(
        self,
        bench: Bench,
        tracer: Tracer,
        definitions: Sequence[Function],
        text: str,
        seed: int,
        tested_errors: Iterable[str] = (),
    ) -> None:
        # An error is meant if the function raises it itself, or if the project's tests provoke it.
        self._meant_errors = (*_raised_errors(definitions), *set(tested_errors) - _WRONG_KIND)
        self._bench = bench.with_the_clock_hidden()
        self._tracer = tracer
        self._definitions = definitions
        self._text = text
        self._seed = seed
        self._conditions = conditions_on(definitions[0], text)
        self._results: dict[str, Result] = {}
        self._sound: list[Trial] = []
        self._broken: dict[str, list[Condition]] = {}
        self.notes: list[str] = []

    def pool(self, seeds: Sequence[Trial], borrow: Callable[[], list[Arguments]]) -> list[Trial]:
        """Returns the trials with their values. `borrow` is asked if some case has too few."""
        templates = self._add_examples(seeds)
        for _ in range(1 + _ROUNDS):
            self._add(self._grown(templates, _GROWN))
            varied = [each for each in self._fitting() if not each.repeats_an_argument]
            if len(varied) >= min(len(self._sound) * 0.75, _VARIED):
                break
        if self._rare_trials() or self._lacks_a_case():
            self._add_borrowed(borrow())
        for _ in range(_ROUNDS):
            if not (rare := self._rare_trials()):
                break
            self._add(self._grown([each.call for each in rare], _GROWN_AGAIN))
            if len(self._rare_trials()) == len(rare):
                break
        pool = self._fitting()
        only_raises = (
            isinstance(self._definitions[0].body[-1], ast.Raise) and not self._tracer.branches
        )
        if not pool or (all(each.raises for each in pool) and not only_raises):
            raise SkippedError(reasons.without_tests(list(self._results.values())))
        return pool

    def _add_examples(self, seeds: Sequence[Trial]) -> list[str]:
        """Returns the sources from which to grow more."""
        by_call = {each.call: each for each in reversed(seeds)}
        seeds = self._bench.observable(list(reversed(by_call.values())))
        sound = self._add(seeds)
        timed = [each for each in seeds if looked_at_the_clock(self._results[each.call])]
        for each in seeds:
            result = self._results[each.call]
            if result.status is Status.WRONG_VALUE and "random" not in each.source:
                self.notes.append(f"a doctest is left out, as it {result.detail}")
        # The author's own calls show what is allowed better than a reading of the words does.
        refuted = [c for each in sound if not each.raises for c in self._broken[each.source]]
        self._conditions = [each for each in self._conditions if each not in refuted]
        self._broken.clear()
        templates = [each.call for each in sound if not (each.raises or "bool(" in each.view)]
        return templates or [each.call for each in sound or timed]

    def _grown(self, templates: list[str], count: int) -> list[Trial]:
        self._seed += 1
        function = self._definitions[0]
        try:
            sources = grown(function, self._definitions, self._text, templates, count, self._seed)
        except NoInputsError:
            if not self._results:
                raise
            return []  # it has examples, and why they failed says more
        return self._bench.observable(self._untried(sources))

    def _untried(self, sources: Iterable[str]) -> list[Trial]:
        trials = {trial.call: trial for trial in map(Trial.of, sources)}
        return [trial for call, trial in trials.items() if call not in self._results]

    def _add(self, trials: Sequence[Trial]) -> list[Trial]:
        """Tries those that are new, and returns the ones that it keeps."""
        tried = self._bench.answered([each for each in trials if each.call not in self._results])
        self._results |= {trial.call: result for trial, result in tried}
        again = [each for pair in tried if (each := self._asked_otherwise(*pair))]
        tried += self._bench.answered(again)
        sound = [trial for trial, result in tried if went_well(result)]
        for trial in sound:
            arguments = (
                known_arguments(trial.call, self._definitions[0]) if self._conditions else {}
            )
            self._broken[trial.source] = [c for c in self._conditions if c.is_broken_by(arguments)]
        self._sound += sound
        return sound

    def _asked_otherwise(self, trial: Trial, result: Result) -> Trial | None:
        """Rewrites a trial whose answer is a meant error, or an object."""
        if result.status is Status.EXCEPTION and result.detail.startswith(self._meant_errors):
            # Nobody can see what a constructor had set before it failed.
            has_an_object = self._bench.is_a_method and self._definitions[0].name != "__init__"
            if has_an_object and trial.arguments is not None:
                return Trial(trial.call, is_watched=True, raises=True)
            return trial.expecting_an_error()
        if result.status is Status.UNSUPPORTED_VALUE and result.value and not trial.is_watched:
            data = result.value.data
            says_yes_or_no = getattr(data, "type_name", "") == "Match" or not data
            return trial.shown_by("bool({})" if says_yes_or_no else "state_of({})")
        return None

    def _add_borrowed(self, borrowed: list[Arguments]) -> None:
        """Tries values from around the function, and keeps only those that show a rare case.

        The others are dropped, since they were not written as inputs of this function.
        """
        counts = self._case_counts()
        known = list(self._sound)
        calls = self._untried(borrowed_calls(self._fitting(), borrowed))
        added = self._add(self._bench.observable(calls))
        has_cases = _has_few_outcomes(known)
        for trial, path in zip(added, self._tracer.paths(added), strict=True):
            cases = [*without_ties(path), trial.outcome] if has_cases else without_ties(path)
            if any(counts[case] < _ENOUGH for case in cases):
                known.append(trial)
        self._sound = known

    def _fitting(self) -> list[Trial]:
        """Returns the sound trials that a caller would give.

        One that breaks a condition counts if the function raises an error for it. If the condition
        is not demanded, or the function answers yes or no, a case of its own is enough.
        """
        cases = dict(
            zip((each.source for each in self._sound), self._cases(self._sound), strict=True)
        )
        is_a_check = {each.outcome for each in self._sound} <= {"True", "False"}
        unfit = set[str]()
        for condition in self._conditions:
            breaking = {source for source in cases if condition in self._broken.get(source, ())}
            if condition.is_demanded and not is_a_check:
                unfit |= breaking
            else:
                usual = {case for source in cases.keys() - breaking for case in cases[source]}
                unfit |= {source for source in breaking if cases[source] <= usual}
        return [each for each in self._sound if each.raises or each.source not in unfit]

    def _cases(self, trials: Sequence[Trial]) -> list[set[object]]:
        """Returns each trial's branches, and its outcome if the function has only a few."""
        cases = [set[object](without_ties(path)) for path in self._tracer.paths(trials)]
        if _has_few_outcomes(trials):
            for trial, own in zip(trials, cases, strict=True):
                own.add(trial.outcome)
        return cases

    def _case_counts(self) -> Counter[object]:
        return Counter(case for own in self._cases(self._fitting()) for case in own)

    def _lacks_a_case(self) -> bool:
        trials = self._fitting()
        return bool(trials) and (_has_few_outcomes(trials) or self._tracer.coverage(trials) < 1)

    def _rare_trials(self) -> list[Trial]:
        """Returns those whose case has too few, or whose path has if there are few paths."""
        trials = self._fitting()
        counts = self._case_counts()
        paths = self._tracer.paths(trials)
        outright = Counter(path for path in paths if path == without_ties(path))
        rare = []
        for trial, cases, path in zip(trials, self._cases(trials), paths, strict=True):
            has_a_rare_path = len(outright) <= _FEW and 0 < outright[path] < _ENOUGH
            if not trial.raises and (has_a_rare_path or any(counts[c] < _ENOUGH for c in cases)):
                rare.append(trial)
        return rare


def _has_few_outcomes(trials: Sequence[Trial]) -> bool:
    return len({each.outcome for each in trials}) <= _FEW


def _raised_errors(definitions: Sequence[Function]) -> Iterator[str]:
    for node in (node for each in definitions for node in ast.walk(each)):
        if isinstance(node, ast.Raise) and node.exc:
            yield ast.unparse(getattr(node.exc, "func", node.exc)).rpartition(".")[2]
