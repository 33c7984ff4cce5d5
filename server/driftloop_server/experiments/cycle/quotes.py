"""Takes out of a description the code that it quotes, so that only its explanation goes on."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, zip_longest
from typing import NamedTuple

from driftloop_server.core.language import Signature
from driftloop_server.experiments.cycle.code_in_prose import (
    GAP,
    KEYWORDS,
    VALUE,
    VARIABLE,
    Token,
    pair_brackets,
    read_code,
    read_prose,
)
from driftloop_server.experiments.cycle.copying import FLAGGED_FROM, REPEATED_FROM

_SHORT, _LONG = 3, 6  # tokens, as in `n < 0` and `abs(a - b)`
_MOST_PASSES = 4  # taking one quote out can bring the halves of another together
_LAYOUT = {"return", *";:{}()"}
_WORDED = {"and", "else", "in", "is", "not", "or", "return"}  # plain words, unless marked
_CONTINUING = {*"[.*/%", "**", "//"}
_COMPARISONS = {"<", "<=", ">", ">=", "==", "!=", "===", "!=="}
_COMMENT = r'(?s:""".*?(?:"""|\Z)|/\*.*?(?:\*/|\Z))|(?<!\S)# .*'
_IMPORT = re.compile(r"(?m)^(?:#include|using namespace|(?:from [\w.]++ )?import) .*")
_MEMBER = re.compile(r"`[^\W\d]\w*+(?:\.\w++)++(?:\(\))?`")
_JOINT = "_\N{LISU LETTER TONE MYA TI}_"  # a dot that counts as a letter
_GAP = re.escape(GAP)
_GAPS = re.compile(rf"{_GAP}(?:[\s;:}}]*+{_GAP})++")
_BY_FORMULA = r"(?:using|with|via|by) the (?:formula|expression):? "
_THAT_IS = rf"(?:(?:i\.e\.|that is|namely|which is|\w++ as|using)[,:]? |{_BY_FORMULA})?"
# A text is whole without a quote that is in brackets, restates a sentence's end, or stands alone.
_ASIDE = re.compile(
    rf" \({_THAT_IS}{_GAP}\)"
    rf"|(?<=[\w`])(?:[,:] {_THAT_IS}| {_BY_FORMULA}){_GAP}(?=\.(?!\S)|\Z)"
    rf"|(?<=\.)\s++{_GAP}\.?(?=\n|\Z)"
)
# These words introduce code or give a type, and so say nothing of what a function does.
_FILLER = re.compile(
    r"""(?x) an|and|are|arguments?|as|be|below|body|bool(?:ean)?|by|calculate[sd]?|called|char|code
    |compute[sd]?|defined|definition|does|equivalent|evaluate[sd]?|exactly|executes|expression
    |finally|first|follow(?:s|ing)|formula|give[sn]|here|if|implement(?:ation|ed|s)
    |inputs?|int(?:eger)?|it|its|just|line|next|number|outputs?|parameters?|program
    |result|return(?:s|ed)|runs|simply|string|takes|that|the|then|this|to|uses|using|value
    |vector|which|with"""
)
# Some of them do tell, as in "returns the first number" or "if x is not in xs".
_SAYS_THE_RESULT = re.compile(
    r"\b(?:returns|gives|computes|calculates|if)\b[^.\[\n]{0,80}?(?<!`)\b"
    r"(?:first|next|number|string|int|integer|char|line|in|not|or|and(?! return))\b"
    rf"|{_GAP},? (?:which is )?the (?:first|next) (?!line\b)"
)


class _Piece(NamedTuple):
    """A piece is code in a description, of which the program has `size` tokens in `shared` runs."""

    start: int
    end: int
    shared: set[tuple[str, ...]]
    size: int
    is_long: bool
    operations: set[str]


def without_quotes(description: str, code: str, *, short_too: bool = False) -> str:
    """Returns the description with `GAP` for each quote, or nothing where the sentence allows.

    A quote is a piece of code with an operation on a variable that `code` has too, under any names.
    A short one, such as `n < 0`, is how anyone states a condition. Those stay, unless together they
    give half of the program, or `short_too` is set. It takes linear time.
    """
    program = _read_program(code)
    for _ in range(_MOST_PASSES):
        if not (quotes := _find_quotes(description, program, short_too)):
            break
        starts, ends = [each.start for each in quotes], [each.end for each in quotes]
        kept = (description[a:b] for a, b in zip([0, *ends], [*starts, None], strict=True))
        description = _ASIDE.sub("", _GAPS.sub(GAP, GAP.join(kept)))
    return description


def with_names_joined(description: str) -> str:
    """Makes one word of each name such as `self.size` or `Version.parse()` in backticks.

    In a project, that is how anyone says which member is meant, and so it is no quote.
    """
    return _MEMBER.sub(lambda found: found[0].replace(".", _JOINT), description)


def with_names_apart(description: str) -> str:
    return description.replace(_JOINT, ".")


def explains_nothing(description: str, signature: Signature) -> bool:
    """Says whether its words only introduce a quote, as in "This function returns [code]"."""
    if _SAYS_THE_RESULT.search(description):
        return False
    given = {*re.findall(r"\w+", signature.header), *KEYWORDS}
    tokens = read_prose(_IMPORT.sub("", description), ())
    if description.count(GAP) > 1:  # then a word in backticks is one more piece of the quote
        tokens = [token for token in tokens if not token.marks]
    return not any(
        token.text not in given and _is_telling(token, after)
        for token, after in zip_longest(tokens, tokens[1:])
    )


def _is_telling(token: Token, after: Token | None) -> bool:
    """Says whether it is a word or a value of the prose, and not a remnant like `total = 0`."""
    is_word = token.text.isalpha() and len(token.text) > 1
    if not is_word:
        is_value = token.text[0].isdigit() or VALUE.fullmatch(token.text) is not None
        return is_value and not (token.marks or token.is_joined)
    if token.marks and (token.is_joined or (after and after.is_joined)):
        return False
    return not (after and after.text == "=") and not _FILLER.fullmatch(token.text.lower())


def _read_program(code: str) -> list[Token]:
    comment = _COMMENT + (r"|//.*" if re.search(r"(?m)[;{]$", code) else "")
    bare = re.sub(rf'(?!""")({VALUE.pattern})|{comment}', lambda found: found[1] or "", code)
    return read_code(bare.strip().removeprefix("return ").removesuffix(";"))


def _find_quotes(description: str, program: Sequence[Token], short_too: bool) -> list[_Piece]:
    tokens = read_prose(description, {token.text for token in program})
    pieces = list(_find_pieces(tokens, program))
    if short_too:
        return pieces
    short = [piece for piece in pieces if not piece.is_long]
    shared = {run for piece in short for run in piece.shared}
    runs = enumerate(_runs(program, _shortest_run(program)))
    covered = {at + n for at, run in runs if run in shared for n in range(len(run))}
    counted = {at for at, token in enumerate(program) if token.text not in _LAYOUT}
    # One `x > 0` looks like every such comparison in the program, but gives only one of them.
    given = min(len(covered & counted), sum(piece.size for piece in short))
    # "It adds one to `n * 2`" explains `n * 2 + 1`, though its one operation is over half of that.
    is_one_operation = len({each for piece in short for each in piece.operations}) < 2
    if given >= (REPEATED_FROM if is_one_operation else FLAGGED_FROM) * len(counted):
        # A condition's bound is often said nowhere else, so it stays if that leaves enough to take.
        return [each for each in pieces if each.is_long or each.operations - _COMPARISONS] or pieces
    return [piece for piece in pieces if piece.is_long]


def _find_pieces(tokens: Sequence[Token], program: Sequence[Token]) -> Iterator[_Piece]:
    """Yields each piece of code that shares an operation with the program."""
    for run in _long_runs(tokens, range(len(tokens)), program):
        for at in run[1:]:  # so that keywords and line ends do not split a statement
            tokens[at].is_joined = True
    scattered = _find_scattered(tokens, program)
    size = _shortest_run(program)
    known = {*_runs(program, size), ("return", *(token.shape for token in program[:2]))}
    starts = [at for at, token in enumerate(tokens) if not token.is_joined]
    for start, end in pairwise([*starts, len(tokens)]):
        is_scattered = not scattered.isdisjoint(range(start, end))
        if not is_scattered and end - start < size:
            continue
        piece = _trimmed(tokens[start:end])
        runs = {at: run for at, run in enumerate(_runs(piece, size)) if run in known}
        matched = [piece[at] for at in sorted({at + n for at in runs for n in range(size)})]
        # `return (b, a)` has no operation, and is a whole program all the same.
        is_whole = len(matched) >= len(program) and start and tokens[start - 1].text == "return"
        if is_scattered or _is_work(matched) or (is_whole and _has_variable(matched)):
            first, last = piece[0], piece[-1]
            yield _Piece(
                first.marks[0] if first.marks else first.start,
                last.marks[1] if last.marks else last.end,
                set(runs.values()),
                len(matched),
                is_scattered or _is_long(matched),
                set(_list_operations(piece)),
            )


def _find_scattered(tokens: Sequence[Token], program: Sequence[Token]) -> set[int]:
    """Finds the symbols of a quote that is cut into marked parts, with words between them."""
    marked = [at for at, token in enumerate(tokens) if token.marks or token.text == GAP]
    shared = {at for run in _long_runs(tokens, marked, program) for at in run}
    found = set[int]()
    for is_shared, places in groupby(marked, key=shared.__contains__):
        quote = {at: tokens[at] for at in places}
        parts = [*quote.values()]
        if is_shared and _is_work(parts) and (len(parts) >= len(program) or _is_long(parts)):
            found.update(at for at, token in quote.items() if token.is_operation or token.is_joined)
    return found


def _long_runs(
    tokens: Sequence[Token], places: Sequence[int], program: Sequence[Token]
) -> Iterator[Sequence[int]]:
    """Yields each run of `places` whose tokens are six of the program's in a row, or all of it."""
    size = max(2, min(_LONG, len(program)))
    known = set(_runs(program, size))
    chosen = [tokens[at] for at in places]
    for at, run in enumerate(_runs(chosen, size)):
        if run in known:
            yield places[at : at + size]


def _is_work(tokens: Sequence[Token]) -> bool:
    """Says whether they do something to a variable, unlike names, values or a worked example."""
    if not tokens:
        return False
    # `* 2 + 1` and `[::-1]` leave their variable unsaid.
    is_unsaid = tokens[0].marks and not tokens[0].is_joined and tokens[0].text in _CONTINUING
    return bool((is_unsaid or _has_variable(tokens)) and _list_operations(tokens))


def _has_variable(tokens: Sequence[Token]) -> bool:
    return any(token.shape == VARIABLE for token in tokens)


def _is_long(tokens: Sequence[Token]) -> bool:
    """An index only names an element, so `xs[i] > xs[j]` is as short as `a > b`."""
    return len(tokens) >= _LONG and sum(each != "[" for each in _list_operations(tokens)) > 1


def _list_operations(tokens: Sequence[Token]) -> list[str]:
    ends = {token.end for token in tokens}
    return [
        token.text
        for token in tokens
        if (token.is_operation and token.text != "=") or (token.marks and token.text in _WORDED)
        # In `func(a, b)` only the brackets are those of `max(a, b)`, so it is no shared call.
        if token.text not in "([" or token.start in ends
    ]


def _trimmed(piece: Sequence[Token]) -> Sequence[Token]:
    """Leaves to the sentence the words, stops and unpaired brackets at the ends of a piece."""
    is_an_aside = len(piece) > 2 and piece[1].marks and piece[1].marks == piece[-2].marks
    if is_an_aside and piece[0].text == "(" and not piece[0].marks and piece[-1].text == ")":
        return piece[1:-1]
    paired = {at for pair in pair_brackets(piece).items() for at in pair}

    def is_code(at: int) -> bool:
        token = piece[at]
        if token.marks or at in paired:
            return True
        is_operand = token.text not in KEYWORDS or (at > 0 and piece[at - 1].is_operation)
        return is_operand and token.text not in (*"()[]{}", *",.:;")

    kept = list(filter(is_code, range(len(piece))))
    return piece[kept[0] : kept[-1] + 1] if kept else ()


def _shortest_run(program: Sequence[Token]) -> int:
    return 2 if len(program) == 2 else _SHORT  # `-n` is a whole program


def _runs(tokens: Sequence[Token], size: int) -> Iterator[tuple[str, ...]]:
    shapes = [token.shape for token in tokens]
    return zip(*(shapes[n:] for n in range(size)), strict=False)
