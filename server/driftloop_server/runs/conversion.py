"""Converts between dataclasses and messages, by the names of their fields.

A field is converted as the message's descriptor and the dataclass's annotation say, so a new field
needs no code here. A member of an enum stands for the proto's value of the same name.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from google.protobuf.message import Message

from driftloop_server.core.errors import BadRequestError

M = TypeVar("M", bound=Message)
T = TypeVar("T")
E = TypeVar("E", bound=Enum)


def to_message(kind: type[M], *sources: object, **given: object) -> M:
    """Fills each field of the message from `given`, or else from the last source that has it.

    A source is a dataclass, whose properties count too. What the message has no field for is left
    out, as is None.
    """
    return kind(**_arguments(kind.DESCRIPTOR, sources, given))


def from_message(kind: type[T], *sources: Message, **given: Any) -> T:
    """Fills each field of the dataclass from `given`, or else from the first message that has it.

    A field that is not set keeps the dataclass's default. A dataclass within that no message has a
    field for is filled from the same messages. It raises BadRequestError for an unknown enum value.
    """
    descriptors = (source.DESCRIPTOR for source in sources)
    for name, number, read in _readers(cast(Hashable, kind), *descriptors):
        if name not in given:
            value = read(sources if number is None else sources[number])
            if value is not MISSING:
                given[name] = value
    return kind(**given)


def enum_member(kind: type[E], proto_enum: Any, number: int) -> E:
    """Returns the member that stands for a value of the proto's enum, or raises BadRequestError."""
    descriptor = proto_enum.DESCRIPTOR
    return _member(kind, descriptor, descriptor.name.lower(), number)


def _arguments(descriptor: Any, sources: Any, given: Mapping[str, object]) -> dict[str, Any]:
    known = descriptor.fields_by_name
    values = {
        name: getattr(source, name)
        for source in sources
        for name in _shared_names(cast(Hashable, type(source)), descriptor)
        if name not in given
    }
    return {name: _written(known[name], value) for name, value in (values | {**given}).items()}


@cache
def _shared_names(kind: Any, descriptor: Any) -> list[str]:
    """Lists the dataclass's fields and properties that the message has too."""
    own = {field.name for field in fields(kind)}
    own |= {name for name in dir(kind) if isinstance(getattr(kind, name), property)}
    return [name for name in descriptor.fields_by_name if name in own]


def _written(field: Any, value: Any) -> Any:
    if value is None or isinstance(value, Message):
        return value
    if isinstance(value, Mapping) and field.is_repeated:
        of_values = field.message_type.fields_by_name["value"]
        return {key: _written(of_values, member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        if not (field.message_type or field.enum_type):
            return value
        return [_written(field, member) for member in value]
    if field.enum_type and isinstance(value, Enum):
        return f"{_prefix(field.enum_type)}{value.name}"
    if field.message_type:
        return _arguments(field.message_type, [value], {})
    return value


@cache
def _readers(kind: Any, *descriptors: Any) -> list[tuple[str, int | None, Callable[[Any], Any]]]:
    """Lists each field's name, the message that has it, and the function that reads it."""
    readers: list[tuple[str, int | None, Callable[[Any], Any]]] = []
    hints = get_type_hints(kind)
    for own in fields(kind):
        hint = hints[own.name]
        homes = (n for n, each in enumerate(descriptors) if own.name in each.fields_by_name)
        if (number := next(homes, None)) is not None:
            field = descriptors[number].fields_by_name[own.name]
            has_default = own.default is not MISSING or own.default_factory is not MISSING
            readers.append((own.name, number, _field_reader(hint, field, has_default)))
        elif is_dataclass(hint):
            readers.append((own.name, None, partial(_from_all, hint)))
    return readers


def _from_all(kind: Any, sources: tuple[Message, ...]) -> Any:
    return from_message(kind, *sources)


def _field_reader(hint: Any, field: Any, has_default: bool) -> Callable[[Message], Any]:
    is_optional = get_origin(hint) is UnionType and NoneType in get_args(hint)
    if is_optional:
        hint = get_args(hint)[0]
    convert = _converter(hint, field)

    def read(message: Message) -> Any:
        value = getattr(message, field.name)
        is_set = message.HasField(field.name) if field.has_presence else bool(value)
        if value == "" and not is_optional:
            is_set = False
        if not is_set and has_default:
            return MISSING
        return None if is_optional and not is_set else convert(value)

    return read


def _converter(hint: Any, field: Any) -> Callable[[Any], Any]:
    if field.is_repeated and (container := get_origin(hint)):
        convert = _converter(get_args(hint)[0], field)
        collect = tuple if container is tuple else list
        return lambda values: collect(map(convert, values))
    if field.enum_type:
        return partial(_member, hint, field.enum_type, field.name)
    if field.message_type:
        return partial(from_message, hint)
    return lambda value: value


def _member(kind: type[E], enum_type: Any, field_name: str, number: int) -> E:
    prefix, value = _prefix(enum_type), enum_type.values_by_number.get(number)
    if value and (name := value.name.removeprefix(prefix)) in kind.__members__:
        return kind[name]
    known = " or ".join(prefix + member.name for member in kind)
    raise BadRequestError(f"`{field_name}` must be {known}")


def _prefix(enum_type: Any) -> str:
    """Returns what every value's name begins with, such as `ROUTE_`."""
    return str(enum_type.values_by_number[0].name).removesuffix("UNSPECIFIED")
