"""Chooses among several versions of a function in one reply, by what the reply says of each.

The tests never choose, since the best of several tries would pass for one.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto

_FAULTY = r"wrong|incorrect|buggy|broken|bad"
# The first cue that a sentence has decides, so the more particular ones come first.
_CUES = (
    # The fault that such a sentence speaks of is that of an earlier version.
    (
        "FINAL",
        r"(previous|earlier|first|last) (\w+ ){1,2}(is|was|has|had|fails)|above (is|was|has|fails)"
        r"|apolog\w+|sorry|oops|my mistake|(since|because) (that|it)",
    ),
    ("WRONG", rf"an? ({_FAULTY}) (version|way|approach|solution|attempt)|^\W*avoid (this|writing)"),
    # It solves another task.
    (
        "ALTERNATIVE",
        r"^\W*(?!.*\b(fix|correct))(if you (want|need|meant|prefer)\w*|to \w.* instead(?! of))",
    ),
    (
        "FINAL",
        r"(?<!not )correct(ed)?|fix(ed|es|ing)?|final|revised|updated|improved|try again"
        r"|rather(?! than)|instead(?! of)|should (be|read)|avoids? th\w+|new version"
        r"|handles|(not|n['\u2019]t|never|no longer) fails?|(modify|change|rewrite) your",
    ),
    (
        "WRONG",
        rf"({_FAULTY})(ly)?|mistakes?|pitfalls?|^\W*not|not correct|fails?"
        r"|(don['\u2019]t|do not|never) (do|write|use)|(not|n['\u2019]t) work"
        r"|instead of|rather than|(original|your) (code|version|function)",
    ),
    ("ALTERNATIVE", r"alternative(ly)?|another (way|approach|option)|(could|can) also|comparison"),
)
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_DISOWNS = re.compile(
    r"(?i)\W*(but |however, )?(this|that|the above)( \w+){0,2} "
    r"((is|was|would be) (wrong|incorrect|buggy)|fails|(does|would|will)( not|n't) work)"
)


class Label(Enum):
    """A label is what a reply says of a version."""

    NONE = auto()
    FINAL = auto()
    WRONG = auto()
    ALTERNATIVE = auto()


def read_label(before: str, after: str = "") -> Label:
    """Reads the last sentence before a version, and the first words after it."""
    if _DISOWNS.match(after[:200]):
        return Label.WRONG
    sentence = _SENTENCE_END.split(before.rstrip()[-300:])[-1]
    cued = (name for name, cue in _CUES if re.search(rf"(?i)(?<!\w)({cue})\b", sentence))
    return Label[next(cued, "NONE")]


def choose_version(labels: Sequence[Label]) -> int:
    """Returns the index of the last version that is called neither wrong nor an alternative."""
    standing = [place for place, label in enumerate(labels) if label in (Label.NONE, Label.FINAL)]
    if standing:
        return standing[-1]
    if Label.ALTERNATIVE in labels:
        return labels.index(Label.ALTERNATIVE)
    return len(labels) - 1
