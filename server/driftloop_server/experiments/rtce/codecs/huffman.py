"""Huffman coding. Ties fall as `heapq` leaves them, which is how the released items were made."""

import heapq
from collections import Counter
from dataclasses import dataclass, field


@dataclass(order=True)
class Node:
    weight: int
    symbols: str = field(compare=False)


def table_of(text: str) -> dict[str, str]:
    nodes = [Node(count, symbol) for symbol, count in Counter(text).items()]
    heapq.heapify(nodes)
    table = dict.fromkeys(text, "")
    while len(nodes) > 1:
        first, second = heapq.heappop(nodes), heapq.heappop(nodes)
        for bit, node in (("0", first), ("1", second)):
            for symbol in node.symbols:
                table[symbol] = bit + table[symbol]
        heapq.heappush(nodes, Node(first.weight + second.weight, first.symbols + second.symbols))
    return {symbol: code or "0" for symbol, code in table.items()}


def encode(text: str) -> list[int]:
    table = table_of(text)
    bits = ""
    for symbol in text:
        code = table[symbol]
        bits += code
    data = []
    for start in range(0, len(bits), 8):
        group = bits[start : start + 8].ljust(8, "0")
        byte = int(group, 2)
        data.append(byte)
    return data


def decode(data: list[int], table: dict[str, str], padding: int) -> str:
    bits = ""
    for byte in data:
        group = format(byte, "08b")
        bits += group
    symbols = {code: symbol for symbol, code in table.items()}
    text = code = ""
    for bit in bits[: len(bits) - padding]:
        code += bit
        if code in symbols:
            symbol = symbols[code]
            text += symbol
            code = ""
    return text


def side(text: str) -> dict[str, object]:
    table = dict(sorted(table_of(text).items()))  # in order of appearance it would spell the text
    return {"table": table, "padding": -sum(len(table[symbol]) for symbol in text) % 8}
