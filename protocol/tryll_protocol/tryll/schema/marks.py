"""What flatc's output does not say of a message: how it merges and which vectors are bulk."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from tryll_protocol.tryll.schema.model import Direction, Field, Merge, Schema

AUDIO_FIELD = "pcm"
"""A vector of this name is bulk in any table, and never reaches the disk."""


class Marks(Struct, frozen=True, forbid_unknown_fields=True):
    """Marks by message name, so that they outlive a change of ordinals or slots."""

    direction: dict[str, Direction] = {}
    coalesce: dict[str, Merge] = {}
    bulk: tuple[str, ...] = ()
    """Paths such as `ExportDialogResponse.snapshot.interactions`."""


def with_marks(schema: Schema, marks: Marks) -> Schema:
    """`schema` with `marks` added to its own. Names that it does not have are passed over."""
    messages = {
        ordinal: replace(
            message,
            direction=marks.direction.get(message.name, message.direction),
            merge=marks.coalesce.get(message.name, message.merge),
        )
        for ordinal, message in schema.messages.items()
    }
    bulk = {place for path in marks.bulk for place in locate(schema, path)}
    tables = {
        name: replace(
            table,
            fields=tuple(
                replace(field, bulk=True)
                if field.vector and (field.name == AUDIO_FIELD or (name, field.name) in bulk)
                else field
                for field in table.fields
            ),
        )
        for name, table in schema.tables.items()
    }
    return replace(schema, messages=messages, tables=tables)


def locate(schema: Schema, path: str) -> Iterator[tuple[str, str]]:
    """The table and field that a bulk path leads to, if the schema has them."""
    message_name, *steps = path.split(".")
    table = next((m.table for m in schema.messages.values() if m.name == message_name), "")
    for count, step in enumerate(steps, 1):
        field = next((f for f in schema.table(table).fields if f.name == step), None)
        if field is None:
            return
        if count == len(steps):
            yield table, step
        table = field.ref


def audio_types(schema: Schema) -> set[str]:
    """The messages that can hold audio, at any depth."""
    holders: set[str] = set()

    def holds(field: Field) -> bool:
        members = schema.unions.get(field.ref, {}).values()
        tables = {field.ref, *(member.table for member in members)}
        return field.name == AUDIO_FIELD or not holders.isdisjoint(tables)

    while found := {n for n, t in schema.tables.items() if any(map(holds, t.fields))} - holders:
        holders |= found
    return {message.name for message in schema.messages.values() if message.table in holders}
