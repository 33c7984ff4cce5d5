"""Chooses among several versions of a function in one reply, by what the reply says of each.

The tests never choose, since the best of several tries would pass for one.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto


class Label(Enum):
    """A label is what a reply says of a version."""

    NONE = auto()
    FINAL = auto()
    WRONG = auto()
    ALTERNATIVE = auto()


_FAULTY = "wrong|incorrect|buggy"
# The first cue that a sentence has decides, so the more particular ones come first.
_CUES = (
    # The fault that such a sentence speaks of is that of an earlier version.
    (Label.FINAL, r"(previous|earlier|first|last) (\w+ ){1,2}(is|was|has|had)|above (is|was|has)"),
    (Label.FINAL, r"apolog\w+|sorry|oops|my mistake"),
    (Label.WRONG, rf"an? ({_FAULTY}) (version|way|approach|solution|attempt)"),
    (Label.WRONG, r"^\W*avoid (this|writing)"),
    # These solve another task.
    (Label.ALTERNATIVE, r"^\W*(?!.*\b(fix|correct))if you (want|need|meant|prefer)\w*"),
    (Label.ALTERNATIVE, r"^\W*(?!.*\b(fix|correct))to \w.* instead(?! of)"),
    (Label.FINAL, r"(?<!not )correct(ed)?|fix(ed|es|ing)?|final"),
    (Label.WRONG, rf"({_FAULTY})(ly)?|mistakes?|^\W*not|(not|\w+n['\u2019]t) work"),
    (Label.WRONG, r"(don['\u2019]t|do not|never) (do|write|use)"),
    (Label.ALTERNATIVE, r"alternative(ly)?"),
)
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_DISOWNS = re.compile(
    r"(?i)\W*(but |however, )?(this|that|the above)( \w+){0,2} "
    rf"((is|was) ({_FAULTY})|fails|(not|\w+n['\u2019]t) work)"
)


def read_label(before: str, after: str = "") -> Label:
    """Reads the last sentence before a version, and the first words after it."""
    if _DISOWNS.match(after[:200]):
        return Label.WRONG
    sentence = _SENTENCE_END.split(before.rstrip()[-300:])[-1]
    for label, cue in _CUES:
        if re.search(rf"(?i)(?<!\w)({cue})\b", sentence):
            return label
    return Label.NONE


def choose_version(labels: Sequence[Label]) -> int:
    """Returns the index of the last version that is called neither wrong nor an alternative."""
    standing = [place for place, label in enumerate(labels) if label in (Label.NONE, Label.FINAL)]
    if standing:
        return standing[-1]
    if Label.ALTERNATIVE in labels:
        return labels.index(Label.ALTERNATIVE)
    return len(labels) - 1
