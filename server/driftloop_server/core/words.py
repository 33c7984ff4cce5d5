"""Holds the words that errors, warnings and shown results share."""

FINISH_IT = "To finish it, repeat its command with --resume and the file's name"
NOT_ISOLATED = "The programs ran without full isolation."
_MOST_NAMED = 3


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def first_few(names: list[str]) -> str:
    """Lists the first names, shortened, and says how many more there are."""
    listed = ", ".join(name[:80] for name in names[:_MOST_NAMED])
    more = len(names) - _MOST_NAMED
    return f"{listed} and {more} more" if more > 0 else listed


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB"


def chain_errors(count: int) -> str:
    return f"{counted(count, 'chain')} ended in an error, which no figure counts as drift."


def describe_duration(seconds: float) -> str:
    """Rounds it, since it is an estimate."""
    minutes = round(seconds / 60)
    if minutes >= 120:
        return f"about {round(minutes / 60):,} hours"
    return f"about {counted(minutes, 'minute')}" if minutes else "under a minute"
