"""Runs a codec's own code under a tracer, and puts each step into words."""

import linecache
import sys
from collections.abc import Callable, Mapping
from types import FrameType, SimpleNamespace
from typing import Any

from driftloop_server.experiments.rtce.items import Codec, Item, RtceTask, Rule
from driftloop_server.experiments.rtce.questions import as_json

MAX_TRACE_CHARACTERS = 16_000
_Sentence = Callable[[SimpleNamespace], str]


class TraceTooLongError(Exception):
    pass


def _gives(before: object, after: object) -> str:
    return f"{as_json(before)} gives {as_json(after)}."


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _lzw_entry(v: SimpleNamespace) -> str:
    if v.entry in v.table:
        return ""
    return f"{as_json(_text(v.entry))} is now {len(v.table)}."


def _lzw_learned(v: SimpleNamespace) -> str:
    return f"{len(v.table)} is now {as_json(_text(v.previous + v.piece[:1]))}."


def _exact_interval(v: SimpleNamespace) -> str:
    scale = v.scale * v.total
    return f"After {as_json(v.symbol)}: from {v.low}/{scale}, {v.width}/{scale} wide."


def _rounded_interval(v: SimpleNamespace) -> str:
    scale = v.scale * v.total
    return f"After {as_json(v.symbol)}: from {v.low / scale}, {v.width / scale:.6g} wide."


# What is said just before each of these statements runs, from the variables at that moment.
_SENTENCES: dict[Codec, dict[str, _Sentence]] = {
    Codec.RLE: {
        "pairs.append(pair)": lambda v: _gives(v.run, v.pair),
        "text += run": lambda v: _gives(v.pair, v.run),
    },
    Codec.LZW: {
        "codes.append(code)": lambda v: _gives(_text(v.piece), v.code),
        "table.setdefault(entry, len(table))": _lzw_entry,
        "table.append(previous + piece[:1])": _lzw_learned,
        "data += piece": lambda v: _gives(v.code, _text(v.piece)),
    },
    Codec.HUFFMAN: {
        "bits += code": lambda v: _gives(v.symbol, v.code),
        "data.append(byte)": lambda v: _gives(v.group, v.byte),
        "bits += group": lambda v: _gives(v.byte, v.group),
        "text += symbol": lambda v: _gives(v.code, v.symbol),
    },
    Codec.AE: {
        "scale *= total": _exact_interval,
        "text += symbol": lambda v: f"{v.point} is in slot {v.slot}: {as_json(v.symbol)}.",
    },
}
_ROUNDED: dict[str, _Sentence] = {
    "scale *= total": _rounded_interval,
    "text += symbol": lambda v: f"{float(v.point)} is in slot {v.slot}: {as_json(v.symbol)}.",
}


def worked_reply(item: Item, task: RtceTask) -> str:
    """Returns a reply that gives the traced steps, and then what the run returned.

    An inverted task traces the function that is not shown.
    """
    module = item.codec.module
    encoder = item.codec.encoder_name(item.rule)
    rounded = item.codec is Codec.AE and item.rule is Rule.PUBLISHED
    sentences = _ROUNDED if rounded else _SENTENCES[item.codec]
    if task.asks_encoding:
        steps, result = _traced(sentences, getattr(module, encoder), item.text)
    else:
        steps, result = _traced(sentences, module.decode, item.encoding, *item.side.values())
    return "\n".join([*steps, f"[ANSWER]{as_json({'output': result})}[/ANSWER]"])


def _traced(
    sentences: Mapping[str, _Sentence], function: Callable[..., Any], *arguments: object
) -> tuple[list[str], Any]:
    steps: list[str] = []
    size = 0
    file = function.__code__.co_filename

    def watch(frame: FrameType, event: str, _: object) -> Any:
        nonlocal size
        if frame.f_code.co_filename != file:
            return None
        sentence = sentences.get(linecache.getline(file, frame.f_lineno).strip())
        if event != "line" or not sentence:
            return watch
        if step := sentence(SimpleNamespace(**frame.f_locals)):
            steps.append(step)
            size += len(step)
            if size > MAX_TRACE_CHARACTERS:
                raise TraceTooLongError
        return watch

    outer = sys.gettrace()
    sys.settrace(watch)
    try:
        return steps, function(*arguments)
    finally:
        sys.settrace(outer)
