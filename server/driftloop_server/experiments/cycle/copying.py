"""Measures how much of a program its description quotes or spells out, instead of explaining.

It works on words and symbols, and knows no programming language.
"""

import re
from collections.abc import Sequence

FLAGGED_FROM = 0.5
REPEATED_FROM = 0.8  # for a paraphrase or a rewrite, which may well keep half of its original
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
    """Returns the share of the code's tokens that the description has in runs of four.

    It takes the largest of four readings: as written, with every name alike, with the names of
    symbols read as those symbols, and by the code's words alone, whatever stands between them.
    """
    body, said = _tokens(code), _tokens(description)
    whole = _tokens(code, _TOKEN_OR_STRING), _tokens(description, _TOKEN_OR_STRING)
    shares = [_share_in_runs(*whole), _share_by_shape(body, said)]
    if _READ_OUT.search(description.lower()):
        spelled = description.lower()
        for symbol, name in _OF_SOME_LANGUAGES.items() if _ENDS_STATEMENTS.search(code) else ():
            spelled = re.sub(rf"\b(?:{name})\b", symbol, spelled) if symbol in code else spelled
        shares.append(_share_in_runs(_as_symbols(code), _as_symbols(spelled)))
    if len(words := _words(body)) >= _FEWEST_WORDS:
        known = set(words)
        shares.append(_share_in_runs(words, [word for word in _words(said) if word in known], 6))
    return max(shares)


def share_repeated(original: str, restated: str) -> float:
    """Returns the share of a text or program that a restatement of it keeps word for word."""
    body, said = (_tokens(each.lower()) for each in (original, restated))
    return 1.0 if body == said else _share_in_runs(body, said)


def _share_by_shape(body: Sequence[str], said: Sequence[str]) -> float:
    """Finds code whose variables were renamed, by the symbols and numbers between its names."""
    one, other = (
        ["name" if token.isidentifier() else token for token in each] for each in (body, said)
    )
    return _share_in_runs(one, other, _SHAPE_RUN, _SHAPE_SYMBOLS)


def _is_symbol(token: str) -> bool:
    return not token.isalnum() and token not in ".,"


def _share_in_runs(
    body: Sequence[str], said: Sequence[str], run: int = _RUN, symbols: int = 0
) -> float:
    """Counts only the runs that have at least so many `symbols`."""
    size = min(run, len(body))
    if size < 3:  # "returns 0" is the only way to say `return 0`
        return 0.0
    runs = {tuple(said[i : i + size]) for i in range(len(said))}
    runs = {each for each in runs if sum(map(_is_symbol, each)) >= symbols}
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
