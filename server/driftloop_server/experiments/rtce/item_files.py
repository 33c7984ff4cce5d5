"""Reads items from the released instances, or from a user's own texts."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from driftloop_server.core.enum_names import find_member
from driftloop_server.core.errors import BadFileError, BadRequestError
from driftloop_server.core.files import File
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import Fields, located, read_records
from driftloop_server.experiments.rtce.items import Codec, Item, Rule, require_usable

OWN_FAMILY = "own"
# A released category belongs to the family of the first prefix here that it starts with.
_FAMILIES = {
    "string_dna": "dna",
    "string_": "patterns",
    "log_": "logs",
    "yaml_": "yaml",
    "tabular_": "tables",
}
_MAX_FAMILIES, _MAX_FAMILY_CHARACTERS = 100, 80


@dataclass(frozen=True)
class Input:
    """An input is a text from a file.

    Without a codec, it is used for every codec. `output` is the encoding that its file claims.
    """

    place: str
    text: str
    family: str = OWN_FAMILY
    codec: Codec | None = None
    output: Any = None


class _InputFields(Fields):
    input: str
    codec: str = ""
    family: str = ""
    category: str = ""
    output: Any = None


class _ReleasedFields(Fields):
    algorithm: str
    ios: list[dict[str, Any]]


def read_inputs(file: File) -> list[Input]:
    """Returns the file's inputs, or raises a BadRequestError that names the first bad line."""
    is_plain = file.name.lower().removesuffix(".gz").endswith(".txt")
    inputs = []
    for input_ in _lines(file) if is_plain else _records(file):
        inputs.append(input_)
        require_within("items", len(inputs), f"the number of inputs in {file.name}")
    if not inputs:
        raise BadFileError(f"{file.name} holds no inputs")
    return inputs


def make_items(
    inputs: Iterable[Input], codecs: Sequence[Codec], rule: Rule, limit: int = 0
) -> list[Item]:
    """Returns an item for each input under each codec that applies to it.

    A text that comes again is the same question, so it counts once.
    """
    items: dict[tuple[Codec, str], Item] = {}
    counts = Counter[Codec]()
    for input_ in inputs:
        for codec in codecs:
            is_full = limit and counts[codec] == limit
            if input_.codec in (None, codec) and (codec, input_.text) not in items and not is_full:
                counts[codec] += 1
                with located(input_.place):
                    items[codec, input_.text] = _item(
                        input_, codec, rule, f"{codec}/{counts[codec]}"
                    )
        require_within("items", len(items), "the number of items")
    require_few_families(item.family for item in items.values())
    if not any(item.is_asked for item in items.values()):
        raise BadRequestError(f"no input can be asked under {', '.join(codecs)}")
    return sorted(items.values(), key=lambda item: codecs.index(item.codec))


def family_name(family: str, category: str = "") -> str:
    released = (name for start, name in _FAMILIES.items() if category.startswith(start))
    name = family.strip() or next(released, category.strip())
    return name[:_MAX_FAMILY_CHARACTERS].encode(errors="replace").decode()


def require_few_families(families: Iterable[str]) -> None:
    if len(set(families)) > _MAX_FAMILIES:
        raise BadRequestError(f"there are more than {_MAX_FAMILIES} families")


def _lines(file: File) -> Iterator[Input]:
    for number, line in enumerate(file.text().replace("\r\n", "\n").split("\n"), start=1):
        if line.strip():
            yield Input(f"{file.name}, line {number}", line)


def _records(file: File) -> Iterator[Input]:
    for place, record in read_records(file, string_as="input"):
        if "ios" not in record:
            yield _input(place, record)
            continue
        with located(place):
            released = _ReleasedFields.model_validate(record)
        for number, member in enumerate(released.ios, start=1):
            yield _input(f"{place}, item {number}", member | {"codec": released.algorithm})


def _input(place: str, record: dict[str, Any]) -> Input:
    with located(place):
        fields = _InputFields.model_validate(record)
        family = family_name(fields.family, fields.category) or OWN_FAMILY
        if not fields.codec:
            return Input(place, fields.input, family)
        return Input(
            place, fields.input, family, find_member(Codec, fields.codec, "codec"), fields.output
        )


def _item(input_: Input, codec: Codec, rule: Rule, id_: str) -> Item:
    require_usable(input_.text)
    is_float = codec is Codec.AE and isinstance(input_.output, float)
    item = Item(codec, input_.text, rule, input_.family, id_, input_.output if is_float else None)
    if is_float:
        ours = Item(codec, input_.text, Rule.PUBLISHED).encoding
        agrees = math.isclose(input_.output, ours, rel_tol=0, abs_tol=1e-12)
    else:
        agrees = input_.output is None or input_.output == (ours := item.encoding)
    if not agrees:
        raise BadFileError(f"its `output` is not what {codec} gives: {json.dumps(ours)[:100]}")
    return item
