"""A schema, for people to read."""

from collections.abc import Iterator

from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.model import Field, Schema


def counts(schema: Schema) -> str:
    sizes = (len(schema.messages), len(schema.tables), len(schema.enums), len(schema.unions))
    nouns = ("message", "table", "enum", "union")
    return ", ".join(f"{n} {noun}{'s' * (n != 1)}" for n, noun in zip(sizes, nouns, strict=True))


def changes_from_core(schema: Schema) -> Iterator[str]:
    """What the built-in core would misread or could not name."""
    ordinals = {message.name: ordinal for ordinal, message in CORE.messages.items()}
    for ordinal, message in schema.messages.items():
        if message.name not in ordinals:
            yield f"{message.name} is new"
        elif ordinals[message.name] != ordinal:
            yield f"{message.name} moved from ordinal {ordinals[message.name]} to {ordinal}"
    for name, table in schema.tables.items():
        fields = {field.name: field for field in table.fields}
        for old in CORE.table(name).fields:
            if (new := fields.get(old.name)) is None:
                yield f"{name}.{old.name} is gone"
            elif new.slot != old.slot:
                yield f"{name}.{old.name} moved from slot {old.slot} to {new.slot}"
            elif (new.kind, new.vector, new.default) != (old.kind, old.vector, old.default):
                yield f"{name}.{old.name} changed from {_type(CORE, old)} to {_type(schema, new)}"


def listing(schema: Schema) -> Iterator[str]:
    yield "messages"
    width = max((len(message.name) for message in schema.messages.values()), default=0)
    for ordinal, message in schema.messages.items():
        marks = f"{message.direction or 'by wire':7}  {message.merge or ''}"
        yield f"  {ordinal:3}  {message.name:{width}}  {marks}".rstrip()
    for name, table in sorted(schema.tables.items()):
        yield from ("", f"table {name}")
        yield from (f"  {f.slot:3}  {f.name}: {_type(schema, f)}" for f in table.fields)
        if table.partial:
            yield "       and fields that are not built in"
    for name, values in sorted(schema.enums.items()):
        yield from ("", f"enum {name}")
        yield from (f"  {number:3}  {value}" for number, value in values.items())
    for name, members in sorted(schema.unions.items()):
        yield from ("", f"union {name}")
        for tag, member in members.items():
            table_name = f": {member.table}" if member.table != member.name else ""
            yield f"  {tag:3}  {member.name}{table_name}"


def _type(schema: Schema, field: Field) -> str:
    item = field.ref or field.kind
    marks = " (required)" * field.required + " (bulk)" * field.bulk
    return f"[{item}]{marks}" if field.vector else f"{item}{_default(schema, field)}{marks}"


def _default(schema: Schema, field: Field) -> str:
    if field.default is None:
        return " = null"
    if not field.default:
        return ""
    names = {1: "true"} if field.kind == "bool" else schema.enums.get(field.ref, {})
    return f" = {names.get(int(field.default), field.default) if names else field.default}"
