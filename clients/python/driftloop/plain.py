"""Turns a message into dictionaries and lists, in which a field that is not set is None."""

from typing import Any

from google.protobuf.message import Message


def plain(message: Message) -> dict[str, Any]:
    """An enum's value becomes a word in lower case, such as "wrong_value"."""
    fields: Any = message.DESCRIPTOR.fields
    return {field.name: plain_field(message, field) for field in fields}


def plain_field(message: Message, field: Any) -> Any:
    value = getattr(message, field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        kind = field.message_type.fields_by_name["value"]
        return {key: _single(value[key], kind) for key in sorted(value)}
    if field.is_repeated:
        return [_single(each, field) for each in value]
    if field.has_presence and not message.HasField(field.name):
        return None
    return _single(value, field)


def _single(value: Any, field: Any) -> Any:
    if field.enum_type:
        known = field.enum_type.values_by_number.get(value)
        if not known:  # a later release added it
            return value
        return known.name.partition("_")[2].lower() if value else None
    return plain(value) if field.message_type else value
