"""Removes worked examples from a task's text, since they give answers away that code does not."""

import re
from collections.abc import Iterable

from driftloop_server.core.task import Task

_VALUE = r"""(?:-?\.?\d|["'\[({]|(?:True|False|None|true|false|null)\b)"""
_HEADING = re.compile(
    r"(?i)\W*(for )?(examples?|example usage|usage|for instance|samples?|tests?|test cases?"
    r"|input/output\W* samples|sample (input|output)s?|e\.g)( ?#?\d+)?\W*"
)
_OTHER_HEADING = re.compile(
    r"(?i)\W*(notes?|constraints?|args|arguments|parameters|returns?|raises)\b\W*:"
)
_LEADS_AN_EXAMPLE = re.compile(
    r"(?i)\W*((examples?( ?#?\d+)?|input|output|explanation) *:|assert\b|console\.(log|assert)\()"
)
_AT_A_PROMPT = re.compile(r">>>|> [\w$.]+\(")
_SIGNAL = re.compile(r"(?i)\(?\b(for example|for instance|e\.g\b|example:)")
_IN_BRACKETS = re.compile(r"(?i) ?\((?:for example|for instance|e\.g\b)(?:[^()]|\([^()]*\))*\)")
_STATES_A_RULE = re.compile(r"(?i)(if|when|otherwise|return|raise|assume|you)\b[^=>\"'\[({]*")
_RECURRENCE = re.compile(r"\b(\w+)\([a-z]\) *(?:==?|->)[^\n]*\b\1\(")
_RUNS_ON = re.compile(r"(?! *>>>) *(?:\S+ +){6,}[a-z]+,? *")
_GOES_ON = re.compile(r" *(?!>>>)(?![\w.]+\()(?![\w ]+=)[a-z'\"(]")
_HOLDS_A_VALUE = re.compile(r"""\d|["\[{]|(?<!\w)'""")
# A call on literal values, or such values with a result, as in "for n = 3 the output is 6".
_SHOWS_A_RESULT = re.compile(
    rf"(?<![\w.])(?!(?:range|O|log|sqrt|pow|mod|ord|chr)\()"
    rf"[A-Za-z_][\w.]*\( *(?:\w+ *= *)?{_VALUE}.*\)"
    rf".*?(?:=|>|\u2192|\u279e|#|; *//|\breturns?\b|\bshould\b|\bis\b|\bgives\b)"
    rf"|(?i:\bfor\b) \w+ *= *{_VALUE}.*\b(?:output|result|answer|returns?)\b"
    rf"|^\W*{_VALUE}[^A-Za-z]*(?:[=-]+>|\u2192|\u279e)"
    rf"|^\W*[\"'].*[\"'] *(?:[=-]+>|\u2192|\u279e)"
    r"|^\W*[\"'\[].*[\"'\]] (?:becomes|gives|returns) [\"'\[\d]"
    r"|^Given \[.*\], (?:it|the function) (?:returns|gives)\b"
)
_NAMES_COLUMNS = re.compile(
    r"(?i)\|? *\W?(inputs?|calls?|arguments?)\b[^|]*\|.*\b(outputs?|results?|returns|expected)\b.*"
)
_LEADS_A_MAPPING = re.compile(r"(?i)(?!.*\bexample).*\b(map(s|ped|ping)?|legend|stands? for)\b.*:")
_ENTRY = re.compile(r"[^\[(]{1,30}(?:[=-]+>|\u2192)[^\[(]*")
_SENTENCE_END = re.compile(r"(?<=[a-z]{2}[.!?]) +(?=[A-Z(\[\"'])|(?<=[\d)\]][.!?]) +(?=[A-Z])")
_LONGEST_SEARCHED = 2000  # characters of a sentence, which keeps the search linear


def has_examples(tasks: Iterable[Task]) -> bool:
    return any(without_examples(task.text) != task.text for task in tasks)


def without_examples(text: str) -> str:
    """Returns the text without doctests, sections of examples, and sentences that show a result.

    A text that has none is returned as it is. If nothing would be left, its first line is.
    """
    lines = _unwrapped(text)
    kept: list[str] = []
    # The base cases of a recurrence look like examples, and are part of its definition.
    defined = [
        f"{found[1]}(" for line in lines if (found := _RECURRENCE.search(line[:_LONGEST_SEARCHED]))
    ]
    in_doctest = in_section = in_table = in_mapping = False
    for line in lines:
        bare = line.strip()
        in_table = bool(_NAMES_COLUMNS.fullmatch(bare[:200])) or (in_table and "|" in bare)
        # The entries of a mapping look like examples too.
        in_mapping = bool(_LEADS_A_MAPPING.fullmatch(bare[-200:])) or (in_mapping and bool(bare))
        is_a_rule = len(bare.split()) > 4 and bool(_STATES_A_RULE.fullmatch(bare))
        ends_one = is_a_rule or _OTHER_HEADING.match(bare[:80])
        in_doctest = bool(_AT_A_PROMPT.match(bare)) or (in_doctest and bool(bare) and not ends_one)
        if _HEADING.fullmatch(bare[:80]):
            in_section = True
        elif _OTHER_HEADING.match(bare[:80]):
            in_section = False
        is_in_section = in_section and bare and not (is_a_rule or _is_plain_prose(bare))
        if in_doctest or in_table or is_in_section:
            continue
        is_entry = in_mapping and _ENTRY.fullmatch(bare[:200])
        is_recurrence = any(name in line for name in defined[:10]) and not _SIGNAL.search(line)
        is_definition = is_entry or is_recurrence
        rest = line if is_definition else _without_sentences(line)
        if rest.strip() or not bare:
            kept.append(rest)
    if kept == lines:
        return text
    left = re.sub(r"\n\s*\n", "\n\n", "\n".join(kept)).strip()
    return left or next(filter(str.strip, lines), text)


def _unwrapped(text: str) -> list[str]:
    """Returns the lines, with each sentence that was wrapped over several on one."""
    lines: list[list[str]] = []
    for line in text.split("\n"):
        if lines and _RUNS_ON.fullmatch(lines[-1][-1][-200:]) and _GOES_ON.match(line):
            lines[-1].append(line.strip())
        else:
            lines.append([line])
    return [" ".join([first.rstrip(), *others]) if others else first for first, *others in lines]


def _is_plain_prose(line: str) -> bool:
    return len(line.split()) > 4 and not _HOLDS_A_VALUE.search(line)


def _without_sentences(line: str) -> str:
    if _LEADS_AN_EXAMPLE.match(line[:80]) and _HOLDS_A_VALUE.search(line):
        return ""
    if len(line) <= _LONGEST_SEARCHED:
        line = _IN_BRACKETS.sub(
            lambda found: "" if _HOLDS_A_VALUE.search(found[0]) else found[0], line
        )
    sentences = _SENTENCE_END.split(line)
    kept = list(map(_before_its_example, sentences))
    return line if kept == sentences else " ".join(filter(None, kept))


def _before_its_example(sentence: str) -> str:
    signal = _SIGNAL.search(sentence)
    if signal and _HOLDS_A_VALUE.search(sentence, signal.end()):
        sentence = sentence[: signal.start()].rstrip(" ,;")
    return "" if _SHOWS_A_RESULT.search(sentence[:_LONGEST_SEARCHED]) else sentence
