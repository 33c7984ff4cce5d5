"""Models a shown result as a sequence of blocks.

Every string in a block is plain text, which may come from a file or a model. Each medium escapes
it, so whoever builds a block never does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    """Spaces at its start indent all its lines."""

    text: str


@dataclass(frozen=True)
class Listing:
    """A listing has one entry a line. One that is too long goes on beneath its own start."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Caution:
    """A caution is a warning that a reader must see before trusting the figures."""

    text: str


@dataclass(frozen=True)
class Failure(Caution):
    """A failure warns of work that ended in an error. `details` says why."""

    details: Sequence[str] = ()


@dataclass(frozen=True)
class Answer:
    """An answer is the headline of a result, with its reasons."""

    words: str
    reasons: Sequence[str] = ()
    question: str = ""

    @property
    def headline(self) -> str:
        return f"{self.question} {self.words}" if self.question else self.words


@dataclass(frozen=True)
class Case:
    """A case is one test for a CI system. Only JUnit shows it."""

    name: str
    outcome: Literal["passed", "failure", "skipped"]
    message: str


class Column(NamedTuple):
    """A column has a heading, and a style that each medium follows as far as it can.

    Attributes:
        style: The terminal leaves out an "optional" column to fit 80 characters, and never wraps an
            "unbroken" one. A page puts a last column of "meanings" beside the rows' names.
        run: The index of the run whose colour marks the column on a page.
    """

    heading: str
    style: Literal["", "faint", "right", "unbroken", "optional", "meanings"] = ""
    run: int | None = None


class Cell(NamedTuple):
    """A cell has text. What follows its style is for a page, which has room and colour.

    Attributes:
        note: It follows the text, in small print.
        hint: It appears under the pointer.
        shade: The depth of the background in a heat map, from 0 to 1.
        run: The index of the run whose colour marks the cell.
    """

    text: str
    style: Literal["", "code", "strong", "good", "bad"] = ""
    note: str = ""
    hint: str = ""
    shade: float | None = None
    run: int | None = None


class Table:
    """A table is shown only if it has rows.

    One with a `total` lists that many things, or the first of them, and a medium may cut it short.
    """

    def __init__(self, *columns: str | Column, total: int | None = None) -> None:
        self.columns = [Column(each) if isinstance(each, str) else each for each in columns]
        self.rows: list[list[Cell]] = []
        self.total = total

    def add(self, *cells: str | Cell) -> None:
        if len(cells) != len(self.columns):
            raise ValueError(f"a row of {len(cells)} cells for {len(self.columns)} columns")
        self.rows.append([Cell(each) if isinstance(each, str) else each for each in cells])

    def cut(self, most: int) -> tuple[list[list[Cell]], int]:
        """Returns the rows for a medium that lists `most` things, and the number left out."""
        if self.total is None:
            return self.rows, 0
        shown = self.rows[:most]
        return shown, max(0, self.total - len(shown))


Block = Heading | Paragraph | Listing | Caution | Answer | Case | Table
Blocks = Iterator[Block]
Document = Sequence[Block]


def printable(text: str) -> str:
    """Escapes control characters, so that none from a file or a program reaches the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
