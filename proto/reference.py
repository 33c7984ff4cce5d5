"""Prints docs/api.md, given the descriptors that `buf build` writes to standard input."""

import sys
from collections.abc import Iterator

from google.protobuf import descriptor_pb2 as pb

_Field = pb.FieldDescriptorProto
_HEAD = """# API reference

`make proto` generates this page from the comments in [`proto/driftloop/v1`](../proto/driftloop/v1).
[The service](service.md) explains errors and limits."""


def sections_of(file: pb.FileDescriptorProto) -> Iterator[tuple[str, str, str]]:
    """Each with its kind and its name."""
    comments = {
        tuple(own.path): " ".join(own.leading_comments.split()).replace("|", "\\|")
        for own in file.source_code_info.location
    }

    def section(name: str, path: tuple[int, int], head: str, rows: list[str]) -> str:
        table = [f"| {head} | |", "|---" * (head.count("|") + 2) + "|"]
        # A service's methods, a message's fields and an enum's values are all its field 2.
        table += (f"| {row} | {comments[*path, 2, n]} |" for n, row in enumerate(rows))
        return "\n\n".join([f"### {name}", comments[path], *["\n".join(table)] * bool(rows)])

    for n, service in enumerate(file.service):
        rows = [
            f"`{own.name}` | {'stream ' * own.client_streaming}{_link(own.input_type)} | "
            f"{'stream ' * own.server_streaming}{_link(own.output_type)}"
            for own in service.method
        ]
        path = file.SERVICE_FIELD_NUMBER, n
        yield "Services", service.name, section(service.name, path, "Call | Takes | Gives", rows)
    for n, message in enumerate(file.message_type):
        rows = [f"`{own.name}` | {_type_of(own, message)}" for own in message.field]
        path = file.MESSAGE_TYPE_FIELD_NUMBER, n
        yield "Messages", message.name, section(message.name, path, "Field | Type", rows)
    for n, enum in enumerate(file.enum_type):
        rows = [f"`{own.name}` | {own.number}" for own in enum.value]
        path = file.ENUM_TYPE_FIELD_NUMBER, n
        yield "Enums", enum.name, section(enum.name, path, "Value | Number", rows)


def _type_of(field: _Field, message: pb.DescriptorProto) -> str:
    for entry in message.nested_type:
        if field.type_name.endswith(f".{entry.name}"):
            return "map of " + " to ".join(_type_of(own, entry) for own in entry.field)
    scalar = _Field.Type.Name(field.type).removeprefix("TYPE_").lower()
    name = _link(field.type_name) if field.type_name else scalar
    if field.proto3_optional:
        return f"optional {name}"
    if field.HasField("oneof_index"):
        return f"{name}, in oneof `{message.oneof_decl[field.oneof_index].name}`"
    return "repeated " * (field.label == _Field.LABEL_REPEATED) + name


def _link(full_name: str) -> str:
    name = full_name.rpartition(".")[2]
    return f"[{name}](#{name.lower()})"


if __name__ == "__main__":
    files = pb.FileDescriptorSet.FromString(sys.stdin.buffer.read()).file
    sections = sorted(section for file in files for section in sections_of(file))
    print(_HEAD)
    for kind in ("Services", "Messages", "Enums"):
        print(f"\n## {kind}", *(text for own, _, text in sections if own == kind), sep="\n\n")
