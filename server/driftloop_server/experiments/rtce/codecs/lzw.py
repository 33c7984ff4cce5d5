"""Lempel-Ziv-Welch over UTF-8 bytes, with no cap, reset or end code."""


def encode(text: str) -> list[int]:
    data = text.encode()
    table = {bytes([byte]): byte for byte in range(256)}
    codes = []
    start = 0
    while start < len(data):
        end = start + 1
        while end < len(data) and data[start : end + 1] in table:
            end += 1
        piece, entry = data[start:end], data[start : end + 1]
        code = table[piece]
        codes.append(code)
        table.setdefault(entry, len(table))
        start = end
    return codes


def decode(codes: list[int]) -> str:
    table = [bytes([byte]) for byte in range(256)]
    data = previous = b""
    for code in codes:
        piece = previous + previous[:1] if code == len(table) else table[code]
        if previous:
            table.append(previous + piece[:1])
        data += piece
        previous = piece
    return data.decode()


def side(text: str) -> dict[str, object]:
    return {}
