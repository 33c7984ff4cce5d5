"""Measures how much of a program its description quotes or spells out, instead of explaining.

It works on words and symbols, and knows no programming language.
"""

import re
from collections.abc import Callable, Sequence

from driftloop_server.experiments.cycle.code_in_prose import VALUE

FLAGGED_FROM = 0.5
REPEATED_FROM = 0.8  # for what may honestly keep half of its original, as a paraphrase may
_RUN = 4
_FEWEST_WORDS = 8  # with fewer, an honest description may well name them all in order
_TOKEN = re.compile(r"\w+|[^\w\s`]")
_TOKEN_OR_STRING = re.compile(rf"(?<!\w)'[^'\n]{{0,12}}'(?!\w)|{_TOKEN.pattern}")
_SHAPE_RUN, _SHAPE_SYMBOLS = 6, 2
_NUMBERS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty"""
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS.split())}
_BRACKET = r"[ _-]?(?:round |square |curly )?(?:paren(?:thesis|theses|s)?|bracket|brace)"
# Nobody who explains a program says these, so they show that it is being read out.
_PUNCTUATION = {
    "(": rf"(?:open(?:ing)?|left|l){_BRACKET}",
    ")": rf"(?:clos(?:e|ing)|right|r){_BRACKET}",
    ".": "dot",
    ":": "colon",
    ";": "semicolon",
}
_OPERATORS = {
    "= =": "double[ _-]?equals?",
    "=": "equals?(?: sign)?",
    "+": "plus(?: sign)?",
    "-": "minus(?: sign)?|dash|hyphen",
    "*": "star|asterisk|times",
    "/": "slash",
    "%": "percent(?: sign)?|mod(?:ulo)?",
    "<": "less(?:[ _-]than)?",
    ">": "greater(?:[ _-]than)?",
    "!": "bang|exclamation(?: mark)?",
    ",": "comma",
    "'": "(?:single |double )?quote",
    " ": "newline|new line|indent|dedent|space",
}
# These are read only where the code has them, since an honest description may use the words.
_OF_SOME_LANGUAGES = {
    "===": "(?:triple|strict(?:ly)?)[ _-]?equals?",
    "=>": "(?:fat )?arrow",
    "->": "arrow",
    "&&": "(?:double|logical)[ _-]?(?:ampersand|and)|ampersand ampersand",
    "||": "(?:double|logical)[ _-]?(?:pipe|bar|or)|pipe pipe",
    "++": "increment",
    "::": "double[ _-]?colon",
    " ? ": "question mark",
}
_SPELLINGS = _PUNCTUATION | _OPERATORS
_SPELLED = re.compile(rf"\b(?:{'|'.join(f'({each})' for each in _SPELLINGS.values())})\b")
_ENDS_STATEMENTS = re.compile(r"(?m);$|===|=>")
_READ_OUT = re.compile(rf"\b(?:{'|'.join(_PUNCTUATION.values())})\b")


def copying(code: str, description: str) -> float:
    """Returns the share of the code's tokens that the description quotes or spells out.

    A quote counts in runs of four tokens as written, or of six with every name alike.
    """
    whole = _tokens(code, _TOKEN_OR_STRING), _tokens(description, _TOKEN_OR_STRING)
    by_shape = _share_by_shape(_tokens(code), _tokens(description))
    in_words = _share_read_out(code, description), _share_by_words(code, description)
    return max(_share_in_runs(*whole), by_shape, *in_words)


def copying_beyond_quotes(code: str, description: str) -> float:
    """Returns the share of the code that a description still passes on once its quotes are out.

    An honest one needs the code's strings and lists of constants, so those count for nothing. It
    may also name half of a short program's words in order, so those count only if it names most.
    """
    # In "the colon (':')" the word names a string, and the brackets and quotes are not the code's.
    plain = VALUE.sub(lambda value: value[0] if re.search(r"\w", value[0]) else " ", description)
    read_out = _share_read_out(code, plain)
    code, description = (VALUE.sub(" ", each) for each in (code, description))
    body, said = ([t for t in _tokens(each) if t not in ",.;"] for each in (code, description))
    known = set(body)
    scattered = _share_in_runs(body, [t for t in said if t in known], _SHAPE_RUN, _is_arithmetic)
    has_enough_words = len(set(_words(_tokens(code)))) >= _FEWEST_WORDS
    in_order = max(scattered, _share_by_words(code, description) if has_enough_words else 0)
    return max(read_out, in_order if in_order >= REPEATED_FROM else 0)


def share_repeated(original: str, restated: str) -> float:
    """Returns the share of a text or program that a restatement of it keeps word for word."""
    body, said = (_tokens(each.lower()) for each in (original, restated))
    return 1.0 if body == said else _share_in_runs(body, said)


def _share_read_out(code: str, description: str) -> float:
    """Reads the names of symbols as those symbols."""
    if not _READ_OUT.search(spelled := description.lower()):
        return 0.0
    for symbol, name in _OF_SOME_LANGUAGES.items() if _ENDS_STATEMENTS.search(code) else ():
        spelled = re.sub(rf"\b(?:{name})\b", symbol, spelled) if symbol in code else spelled
    return _share_in_runs(_as_symbols(code), _as_symbols(spelled))


def _share_by_words(code: str, description: str) -> float:
    """Goes by the code's words alone, whatever stands between them."""
    if len(words := _words(_tokens(code))) < _FEWEST_WORDS:
        return 0.0
    known = set(words)
    said = [word for word in _words(_tokens(description)) if word in known]
    return _share_in_runs(words, said, 6)


def _share_by_shape(body: Sequence[str], said: Sequence[str]) -> float:
    """Finds code whose variables were renamed, by the symbols and numbers between its names."""
    one, other = (
        ["name" if token.isidentifier() else token for token in each] for each in (body, said)
    )
    return _share_in_runs(one, other, _SHAPE_RUN, _has_symbols)


def _has_symbols(run: Sequence[str]) -> bool:
    return sum(not token.isalnum() and token not in ".," for token in run) >= _SHAPE_SYMBOLS


def _is_arithmetic(run: Sequence[str]) -> bool:
    return len(run) > _RUN and any(token in "+*/%<>=" for token in run)


def _share_in_runs(
    body: Sequence[str],
    said: Sequence[str],
    run: int = _RUN,
    counts: Callable[[Sequence[str]], bool] = bool,
) -> float:
    size = min(run, len(body))
    if size < 3:  # "returns 0" is the only way to say `return 0`
        return 0.0
    runs = set(filter(counts, {tuple(said[i : i + size]) for i in range(len(said))}))
    starts = (i for i in range(len(body) - size + 1) if tuple(body[i : i + size]) in runs)
    return len({i + offset for i in starts for offset in range(size)}) / len(body)


def _tokens(text: str, pattern: re.Pattern[str] = _TOKEN) -> list[str]:
    return [token for token in pattern.findall(text.replace('"', "'")) if token != "return"]


def _words(tokens: Sequence[str]) -> list[str]:
    parts = (part for token in tokens for part in token.lower().split("_"))
    return [_DIGITS.get(part, part) for part in parts if part.isalnum()]


def _as_symbols(text: str) -> list[str]:
    """Reads the names of symbols. All brackets look alike, and commas may only be pauses."""
    symbols = list(_SPELLINGS)
    read = _SPELLED.sub(lambda name: f" {symbols[(name.lastindex or 1) - 1]} ", text.lower())
    tokens = _tokens(read.translate(str.maketrans("[{]},", "(()) ")))
    return [_DIGITS.get(token, token) for token in tokens]
