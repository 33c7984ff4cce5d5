"""Prints docs/api.md, given the descriptors that `buf build` writes to standard input."""

import sys
from collections.abc import Iterator

from google.protobuf import descriptor_pb2 as pb

_Field = pb.FieldDescriptorProto
_HEAD = """# API reference

`make proto` generates this page from the comments in [`proto/driftloop/v1`](../proto/driftloop/v1).
[The service](service.md) explains errors and limits."""


def write_sections(file: pb.FileDescriptorProto) -> Iterator[tuple[str, str, str]]:
    """Yields the kind, the name and the Markdown of each service, message and enum in the file."""
    comments = {
        tuple(location.path): " ".join(location.leading_comments.split()).replace("|", "\\|")
        for location in file.source_code_info.location
    }

    def section(name: str, path: tuple[int, int], head: str, rows: list[str]) -> str:
        table = [f"| {head} | |", "|---" * (head.count("|") + 2) + "|"]
        # A service's methods, a message's fields and an enum's values are all its field 2.
        table += (f"| {row} | {comments[*path, 2, n]} |" for n, row in enumerate(rows))
        parts = [f"### {name}", comments[path]]
        if rows:
            parts.append("\n".join(table))
        return "\n\n".join(parts)

    for n, service in enumerate(file.service):
        rows = [
            f"`{method.name}` | {_call_type(method.input_type, method.client_streaming)} | "
            f"{_call_type(method.output_type, method.server_streaming)}"
            for method in service.method
        ]
        path = file.SERVICE_FIELD_NUMBER, n
        yield "Services", service.name, section(service.name, path, "Call | Takes | Gives", rows)
    for n, message in enumerate(file.message_type):
        rows = [f"`{field.name}` | {_describe_type(field, message)}" for field in message.field]
        path = file.MESSAGE_TYPE_FIELD_NUMBER, n
        yield "Messages", message.name, section(message.name, path, "Field | Type", rows)
    for n, enum in enumerate(file.enum_type):
        rows = [f"`{value.name}` | {value.number}" for value in enum.value]
        path = file.ENUM_TYPE_FIELD_NUMBER, n
        yield "Enums", enum.name, section(enum.name, path, "Value | Number", rows)


def _describe_type(field: _Field, message: pb.DescriptorProto) -> str:
    for entry in message.nested_type:
        if field.type_name.endswith(f".{entry.name}"):
            return "map of " + " to ".join(_describe_type(part, entry) for part in entry.field)
    scalar = _Field.Type.Name(field.type).removeprefix("TYPE_").lower()
    name = _link(field.type_name) if field.type_name else scalar
    if field.proto3_optional:
        return f"optional {name}"
    if field.HasField("oneof_index"):
        return f"{name}, in oneof `{message.oneof_decl[field.oneof_index].name}`"
    if field.label == _Field.LABEL_REPEATED:
        return f"repeated {name}"
    return name


def _call_type(full_name: str, is_streamed: bool) -> str:
    return f"stream {_link(full_name)}" if is_streamed else _link(full_name)


def _link(full_name: str) -> str:
    name = full_name.rpartition(".")[2]
    return f"[{name}](#{name.lower()})"


if __name__ == "__main__":
    files = pb.FileDescriptorSet.FromString(sys.stdin.buffer.read()).file
    sections = sorted(section for file in files for section in write_sections(file))
    print(_HEAD)
    for kind in ("Services", "Messages", "Enums"):
        print(
            f"\n## {kind}",
            *(text for section_kind, _, text in sections if section_kind == kind),
            sep="\n\n",
        )
