"""Removes worked examples from a task's text, since they give answers away that code does not."""

import re
from collections.abc import Iterable

from driftloop_server.core.task import Task

_VALUE = r"""(?:-?\.?\d|["'\[({]|True\b|False\b|None\b)"""
_HEADING = re.compile(
    r"(?i)\W*(for )?(examples?|example usage|usage|for instance|samples?|tests?|test cases?"
    r"|input/output\W* samples|sample (input|output)s?|e\.g)( ?#?\d+)?\W*"
)
_OTHER_HEADING = re.compile(
    r"(?i)\W*(notes?|constraints?|args|arguments|parameters|returns?|raises)\b\W*:"
)
_LEADS_AN_EXAMPLE = re.compile(
    r"(?i)\W*((examples?( ?#?\d+)?|input|output|explanation) *:|assert\b)"
)
_SIGNAL = re.compile(r"(?i)\(?\b(for example|for instance|e\.g\b|example:)")
_HOLDS_A_VALUE = re.compile(r"""\d|["\[{]|(?<!\w)'""")
# A call on literal values, or such values with a result, as in "for n = 3 the output is 6".
_SHOWS_A_RESULT = re.compile(
    rf"(?<![\w.])(?!(?:range|O|log|sqrt|pow|mod)\()[A-Za-z_][\w.]*\( *(?:\w+ *= *)?{_VALUE}.*\)"
    rf".*?(?:=|>|\u2192|\u279e|#|\breturns?\b|\bshould\b|\bis\b|\bgives\b)"
    rf"|(?i:\bfor\b) \w+ *= *{_VALUE}.*\b(?:output|result|answer|returns?)\b"
    rf"|^\W*{_VALUE}[^A-Za-z]*(?:[=-]+>|\u2192|\u279e)"
    rf"|^\W*[\"'].*[\"'] *(?:[=-]+>|\u2192|\u279e)"
)
_SENTENCE_END = re.compile(r"(?<=[a-z]{2}[.!?]) +(?=[A-Z(])|(?<=[\d)\]][.!?]) +(?=[A-Z])")
_LONGEST_SEARCHED = 2000  # characters of a sentence, which keeps the search linear


def has_examples(tasks: Iterable[Task]) -> bool:
    return any(without_examples(task.text) != task.text for task in tasks)


def without_examples(text: str) -> str:
    """Returns the text without doctests, sections of examples, and sentences that show a result.

    A text that has none is returned as it is.
    """
    lines, kept = text.split("\n"), list[str]()
    in_doctest = in_section = False
    for line in lines:
        bare = line.strip()
        in_doctest = bare.startswith(">>>") or (in_doctest and bool(bare))
        if _HEADING.fullmatch(bare[:80]):
            in_section = True
        elif _OTHER_HEADING.match(bare[:80]) or not (kept and bare):
            in_section = in_section and not bare
        if in_doctest or (in_section and bare and _is_part_of_an_example(bare)):
            continue
        if (rest := _without_sentences(line)).strip() or not bare:
            kept.append(rest)
    if kept == lines:
        return text
    return re.sub(r"\n\s*\n", "\n\n", "\n".join(kept)).strip()


def _is_part_of_an_example(line: str) -> bool:
    """Says no for a rule that follows the examples, which is a sentence without any value."""
    is_a_rule = len(line.split()) > 4 and not _HOLDS_A_VALUE.search(line)
    return not is_a_rule


def _without_sentences(line: str) -> str:
    if _LEADS_AN_EXAMPLE.match(line[:80]) and _HOLDS_A_VALUE.search(line):
        return ""
    sentences = _SENTENCE_END.split(line)
    kept = list(map(_before_its_example, sentences))
    return line if kept == sentences else " ".join(filter(None, kept))


def _before_its_example(sentence: str) -> str:
    if (signal := _SIGNAL.search(sentence)) and _HOLDS_A_VALUE.search(sentence, signal.end()):
        sentence = sentence[: signal.start()].rstrip(" ,;")
    return "" if _SHOWS_A_RESULT.search(sentence[:_LONGEST_SEARCHED]) else sentence
