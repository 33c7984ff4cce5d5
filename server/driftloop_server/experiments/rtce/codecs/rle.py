"""Run-length encoding."""


def encode(text: str) -> list[tuple[str, int]]:
    pairs = []
    rest = text
    while rest:
        count = len(rest) - len(rest.lstrip(rest[0]))
        run, rest = rest[:count], rest[count:]
        pair = (run[0], count)
        pairs.append(pair)
    return pairs


def decode(pairs: list[tuple[str, int]]) -> str:
    text = ""
    for pair in pairs:
        run = pair[0] * pair[1]
        text += run
    return text


def side(text: str) -> dict[str, object]:
    return {}
