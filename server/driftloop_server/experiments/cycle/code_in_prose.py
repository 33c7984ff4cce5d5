"""Splits a text into tokens, and tells which of them stand together as code.

It works on words and symbols, and serves every programming language.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

GAP = "[code]"  # stands where a quote was
VARIABLE = "<variable>"
KEYWORDS = frozenset(
    """and async await break case const continue def do elif else except false False for from
    function if import in is lambda let new None not null of or return switch throw true True try
    var while yield""".split()  # noqa: SIM905
)
_TYPES = frozenset({"auto", "bool", "char", "double", "float", "int", "long", "str"})
_MODULES = frozenset({"Math", "Number", "Object", "math", "re", "std", "str", "sys"})
_STRING = r"""(?<![\w)\]])[rb]?(?:'[^'\n]{0,200}+'|"[^"\n]{0,200}+")(?!\w)"""
_CONSTANT = rf"(?:{_STRING}|-?\d[\d.]{{0,40}}+)"
# A string or a list of constants. Brackets that touch a name hold arguments or an index instead.
VALUE = re.compile(
    rf"(?<![\w)\]])[\[({{]\s?(?:{_CONSTANT}\s?[,:]\s{{0,20}}+){{1,200}}+{_CONSTANT}?\s?[\])}}]"
    rf"|{_STRING}"
)
_OPERATOR = re.compile(r"\*\*=?|//=?|<<|>>|&&|\|\||\+\+|--|->|=>|[-+*/%<>=!&|^]=++|[-+*/%<>=&|^~]")
_UNSPACED = "\u3040-\u9fff"  # Chinese and Japanese put no space between a word and code
_WORD = rf"\d++\.\d++|[{_UNSPACED}]++|[^\W{_UNSPACED}]++"
_CODE_TOKEN = re.compile(
    rf"`|({re.escape(GAP)}|{VALUE.pattern}|{_WORD}|{_OPERATOR.pattern}|::|\.\.\.|\S)"
)
_BULLET = r"(?m:^[ \t]*+(?:[-*]|\d++\.|>>>) (?=\S))"
_EMPHASIS = r"(?<![\w)\]*])\*++(?=[\w`][^*\n]{0,200}+(?<!\s)\*)|(?<=[^\s*])\*++(?![^\s.,:;])"
_PROSE_TOKEN = re.compile(f"{_BULLET}|{_EMPHASIS}|{_CODE_TOKEN.pattern}")
_MARKED = re.compile(
    r"(?P<fence>```|~~~)(?:[\w+#]*+\n)?(?P<fenced>(?s:.*?))(?:(?P=fence)|\Z)"
    r"|``?(?P<inline>[^`\n]++)``?"
    r"|\\[(\[](?P<formula>[^\n]{1,300}?)\\[)\]]"
    rf"|(?<![(\[=])(?P<string>{_STRING})"
)
_PROSE = re.compile(r"\s*+(?:[^\W\d_]++,? ){5}")
_LOOK_ALIKES = str.maketrans("×·−≤≥", "**-<>")  # noqa: RUF001
_PHRASE = 3  # plain words in a row, which code does not have
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(slots=True)
class Token:
    """A token is a word, a value or a symbol.

    Attributes:
        marks: The start and end of the fence, backticks or quotation marks around it, if any.
        shape: What it is compared by. All variables have the same.
        is_operation: It is an operator, or it begins a call, an index or an attribute.
        is_joined: It belongs to the same piece of code as the token before it.
    """

    text: str
    start: int
    end: int
    marks: tuple[int, int] | None
    shape: str = ""
    is_operation: bool = False
    is_joined: bool = False


def read_code(code: str) -> list[Token]:
    tokens = list(_split(code, 0, len(code), (0, len(code))))
    _classify(tokens, ())
    return tokens


def read_prose(text: str, program: Collection[str]) -> list[Token]:
    """`program` has the text of each token of the program that the prose is about."""
    text = re.sub(r"\\times|\\cdot", lambda name: "*".center(len(name[0])), text)
    text, tokens, done = text.translate(_LOOK_ALIKES), list[Token](), 0
    for found in _MARKED.finditer(text):
        start, end = found.span(found.lastgroup or 0)
        if string := found["string"]:
            if _normalized(string) in program or not re.search(r"[-+*/%<>(\[]", string):
                continue
            start, end = start + 1, end - 1
        is_prose = found["fence"] and _PROSE.match(text, start)
        tokens += _split(text, done, found.start(), None)
        tokens += _split(text, start, end, None if is_prose else found.span())
        done = found.end()
    tokens += _split(text, done, len(text), None)
    _classify(tokens, program)
    return tokens


def pair_brackets(tokens: Sequence[Token]) -> dict[int, int]:
    """Returns the index of the closing bracket for each opening one that its sentence closes."""
    pairs, opened = {}, list[int]()
    for at, token in enumerate(tokens):
        if token.text in _CLOSERS:
            opened.append(at)
        elif opened and token.text in _CLOSERS.values():
            if _CLOSERS[tokens[opening := opened.pop()].text] == token.text:
                pairs[opening] = at
        elif token.text == "." and not _touches_next(tokens, at):
            opened.clear()
    return pairs


def _split(text: str, start: int, end: int, marks: tuple[int, int] | None) -> Iterator[Token]:
    for found in (_CODE_TOKEN if marks else _PROSE_TOKEN).finditer(text, start, end):
        if token := found[1]:
            yield Token(_normalized(token), *found.span(), marks)


def _normalized(token: str) -> str:
    """Makes the ways to write one string, list or power alike."""
    return "**" if token == "^" else token.replace('"', "'").replace(", ", ",")


def _classify(tokens: Sequence[Token], program: Collection[str]) -> None:
    """Gives each token its shape, and says which are operations and which are joined."""
    is_enclosed = _find_enclosed(tokens)
    for at, token in enumerate(tokens):
        before = tokens[at - 1] if at else token
        if _OPERATOR.fullmatch(token.text):
            is_code = bool(token.marks) or is_enclosed[at]
            token.is_operation = is_code or not _is_hyphen(tokens, at, program)
        elif token.text in (".", "::"):
            is_before_a_name = _touches_next(tokens, at) and tokens[at + 1].text.isidentifier()
            token.is_operation = before.end == token.start and is_before_a_name
        elif token.text in ("...", "for"):
            token.is_operation = is_enclosed[at] and tokens[at + 1].text.isidentifier()
        elif token.text in ("?", ":"):
            token.is_operation = before.end < token.start
        else:
            token.is_operation = _is_applied(tokens, at)
    for at, (before, token) in enumerate(pairwise(tokens), start=1):
        token.is_joined = GAP not in (before.text, token.text) and (
            (token.marks is not None and token.marks == before.marks)
            or is_enclosed[at]
            or _operates_on(before, token)
            or (_operates_on(token, before) and before.text not in (",", ".", ":", ";"))
            or before.text == "("
            or token.text == ")"
        )
    operands = {b.text for a, b in pairwise(tokens) if _operates_on(a, b)}
    operands |= {a.text for a, b in pairwise(tokens) if _operates_on(b, a)}
    for at, token in enumerate(tokens):
        is_known = token.marks or is_enclosed[at] or token.text in operands or token.text in program
        is_variable = _is_free_name(tokens, at) and (is_known or not _is_word(token.text))
        token.shape = VARIABLE if is_variable else token.text


def _operates_on(operator: Token, operand: Token) -> bool:
    """In "the `+` operator", it does not."""
    return operator.is_operation and bool(operand.marks or not operator.marks)


def _find_enclosed(tokens: Sequence[Token]) -> list[bool]:
    """Says of each token whether it is within brackets that hold code, and no phrase."""
    changes = [0] * (len(tokens) + 1)
    plain = [_is_word(t.text) and t.text not in KEYWORDS and t.text not in _TYPES for t in tokens]
    phrases = [*accumulate(all(plain[at : at + _PHRASE]) for at in range(len(tokens)))]
    for opening, closing in pair_brackets(tokens).items():
        is_of_code = tokens[opening].text != "(" or _is_applied(tokens, opening)
        if is_of_code and phrases[opening] == phrases[closing]:
            changes[opening + 1] += 1
            changes[closing + 1] -= 1
    return [depth > 0 for depth in accumulate(changes)]


def _is_applied(tokens: Sequence[Token], at: int) -> bool:
    """Says whether the token opens a call or an index."""
    if not (at and tokens[at].text in ("(", "[") and _touches_next(tokens, at - 1)):
        return False
    before = tokens[at - 1].text
    return before.isidentifier() or before.isalnum() or before in (")", "]")


def _is_hyphen(tokens: Sequence[Token], at: int, program: Collection[str]) -> bool:
    """Tells "key-value", "and/or" and "n - the count" from arithmetic."""
    if tokens[at].text not in ("-", "/") or not 0 < at < len(tokens) - 1:
        return False
    before, after, *rest = (each.text for each in (tokens[at - 1], *tokens[at + 1 : at + 3]))
    if _touches_next(tokens, at - 1):
        return any(_is_word(each) and each not in program for each in (before, after))
    is_in_a_phrase = all(_is_word(each) and each not in KEYWORDS for each in rest or [""])
    return after.isalpha() and after not in program and is_in_a_phrase


def _is_free_name(tokens: Sequence[Token], at: int) -> bool:
    """Says whether the token is a name that a model could change, unlike `abs` or `.upper`."""
    text, before = tokens[at].text, tokens[at - 1]
    if not text.isidentifier() or text in KEYWORDS or (text in _TYPES and before.text in "[<"):
        return False
    if at and before.is_operation and before.text in (".", "::"):
        return False
    if at + 1 == len(tokens):
        return True
    after = tokens[at + 1]
    if text in _MODULES and after.is_operation and after.text in (".", "::"):
        return False
    is_article = text == "a" and not tokens[at].is_joined and _is_word(after.text)
    is_called = after.text == "(" and after.is_operation
    return not is_called and not (is_article and after.text not in KEYWORDS)


def _is_word(text: str) -> bool:
    return len(text) > 1 and text.isalpha() and text[1:] == text[1:].lower()


def _touches_next(tokens: Sequence[Token], at: int) -> bool:
    return at + 1 < len(tokens) and tokens[at].end == tokens[at + 1].start
