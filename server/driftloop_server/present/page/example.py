"""Chooses one real call that shows what a verdict rests on."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from driftloop import messages
from driftloop_server.runs.ids import Source
from driftloop_server.runs.run import RunRecord


class Example(NamedTuple):
    """An example is one call asked from both sources. `tally` counts calls by which were right."""

    from_text: messages.Prediction
    from_code: messages.Prediction
    tally: Counter[tuple[bool, bool]]


def choose_example(run: RunRecord) -> Example | None:
    """Chooses the first call on which the sources differ in the commoner way, if any do."""
    rights = {}
    for text in sorted(key for key in run.statuses if key.source == Source.TEXT):
        code = replace(text, source=Source.CODE)
        if run.has_answer(text) and run.has_answer(code):
            rights[text, code] = (
                run.statuses[text] == messages.STATUS_PASSED,
                run.statuses[code] == messages.STATUS_PASSED,
            )
    if not rights:
        return None
    tally = Counter(rights.values())
    wanted = (True, False) if tally[True, False] >= tally[False, True] else (False, True)
    differing = [pair for pair in rights if rights[pair] == wanted]
    text, code = (differing or list(rights))[0]
    return Example(run.predictions[text][-1], run.predictions[code][-1], tally)
