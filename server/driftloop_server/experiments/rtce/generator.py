"""Generates texts in five families. Whatever the seeds, no test text is also a training text."""

import string
import zlib
from collections.abc import Callable, Container
from itertools import cycle
from random import Random

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within

DEFAULT_COUNT = 250
_SHORTEST, _LONGEST = 8, 306  # as in the released items
_MAX_REJECTIONS = 500  # in a row, which only happens when nearly every text of a family is used
_WORDS = (  # noqa: SIM905
    "amber basket bridge cellar coffee dune ferry garden hollow island kettle ladder meadow needle "
    "orchard pepper quarry ribbon saddle timber valley willow yellow zipper"
).split()


def generated_texts(
    count: int, seed: int, length: int = 0, *, training: bool = False, avoid: Container[str] = ()
) -> dict[str, str]:
    """Returns `count` texts, each mapped to its family.

    The families take turns, and a smaller count gives the start of the same sequence.
    """
    require_within("input_characters", length, "`length`")
    require_within("items", count, "the number of texts")
    random = Random(f"{seed} {length} {training}")
    texts: dict[str, str] = {}
    for _, (family, write) in zip(range(count), cycle(_FAMILIES.items())):
        for _ in range(_MAX_REJECTIONS):
            text = _fitted(write, random, length)
            if is_for_training(text) == training and text not in texts and text not in avoid:
                texts[text] = family
                break
        else:
            raise BadRequestError(
                f"the {family} family ran out after {len(texts)} texts. Allow longer texts, or "
                "ask for fewer"
            )
    return texts


def is_for_training(text: str) -> bool:
    # Not a bit of the CRC itself, which is linear in the characters, and so could be learned.
    return zlib.crc32(text.encode()) % 1009 % 2 == 1


def _fitted(write: Callable[[Random], str], random: Random, length: int) -> str:
    size = random.randint(-(-length // 2), length)
    text = write(random)
    while len(text) < (size or _SHORTEST):
        text += write(random)
    if not length:
        return text[:_LONGEST]
    start = random.randint(0, len(text) - size)  # or every short log line would be a year
    return text[start : start + size]


def _drawn(random: Random, alphabet: str, least: int, most: int) -> str:
    return "".join(random.choices(alphabet, k=random.randint(least, most)))


def _pattern(random: Random) -> str:
    block = _drawn(random, string.ascii_uppercase, 2, 7)
    shapes: list[Callable[[], str]] = [
        lambda: block[0] * random.randint(8, 30),
        lambda: "".join(letter * random.randint(1, 6) for letter in block),
        lambda: block * random.randint(3, 8),
        lambda: (block + block[::-1] + block[:2]) * random.randint(2, 4),
        lambda: block + _drawn(random, string.ascii_uppercase, 0, 1) + block[::-1],
        lambda: " ".join(random.choices(_WORDS, k=random.randint(3, 9)) * random.randint(1, 2)),
        lambda: _drawn(random, string.ascii_letters + string.digits + "#%&*+=?@", 16, 100),
    ]
    return random.choice(shapes)()


def _log_line(random: Random) -> str:
    n = random.randint
    day = f"{n(2019, 2026)}-{n(1, 12):02}-{n(1, 28):02}"
    time = f"{n(0, 23):02}:{n(0, 59):02}:{n(0, 59):02}"
    level = random.choice(["TRACE", "INFO", "NOTICE", "WARN", "ERROR"])
    path = "/".join(random.choices(_WORDS, k=n(1, 2)))
    request = f"{random.choice(['GET', 'POST', 'PATCH', 'HEAD'])} /{path}"
    status = random.choice([200, 201, 304, 400, 404, 500, 503])
    trace = _drawn(random, "0123456789abcdef", 8, 12)
    return f"{day}T{time}Z {level} {request} status={status} ms={n(1, 4000)} trace={trace}\n"


def _yaml(random: Random) -> str:
    def value() -> object:
        version = ".".join(_drawn(random, string.digits, 3, 3))
        return random.choice([random.choice(_WORDS), random.randint(1, 9000), "true", version])

    lines = []
    for section in random.sample(_WORDS, random.randint(1, 4)):
        keys, is_list = random.sample(_WORDS, random.randint(2, 4)), random.random() < 0.3
        lines += [f"{section}:", *(f"  {'-' if is_list else f'{key}:'} {value()}" for key in keys)]
    return "\n".join(lines) + "\n"


def _table(random: Random) -> str:
    header, separator = random.sample(_WORDS, random.randint(3, 5)), random.choice(",\t")
    alphabets = random.choices([string.digits, string.ascii_lowercase, "01"], k=len(header))
    filled = random.choice([1, 1, 0.8, 0.3])

    def cell(alphabet: str) -> str:
        text = _drawn(random, alphabet, 1, 4)
        return text if random.random() < filled else ""

    rows = [list(map(cell, alphabets)) for _ in range(random.randint(3, 6))]
    return "".join(separator.join(row) + "\n" for row in [header, *rows])


def _dna(random: Random) -> str:
    def bases(least: int, most: int) -> str:
        return _drawn(random, "ACGT", least, most)

    half = bases(5, 20)
    shapes: list[Callable[[], str]] = [
        lambda: bases(30, 160),
        lambda: bases(2, 6) * random.randint(5, 50),
        lambda: half + half[::-1].translate(str.maketrans("ACGT", "TGCA")),
        lambda: bases(8, 20) + bases(2, 3) * random.randint(6, 20) + bases(8, 20),
        lambda: "ATG" + bases(30, 150) + "A" * random.randint(8, 30),
        lambda: "\n".join([f">{random.choice(_WORDS)}", *(bases(60, 60) for _ in range(3))]),
    ]
    return random.choice(shapes)()


_FAMILIES = {"patterns": _pattern, "logs": _log_line, "yaml": _yaml, "tables": _table, "dna": _dna}
