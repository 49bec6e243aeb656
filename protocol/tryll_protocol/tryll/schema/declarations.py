"""From the types that flatc's output declares, in any of its forms, to a `Schema`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tryll_protocol.errors import FormatError
from tryll_protocol.tryll.schema.core import CORE_MARKS
from tryll_protocol.tryll.schema.marks import with_marks
from tryll_protocol.tryll.schema.model import SCALARS, Field, Member, MessageType, Schema, Table

ROOT = "Message"
_MAX_SUSPECTS = 3

STRUCT = "a struct"
UNION_VECTOR = "a vector of unions"
WIDE_OFFSET = "a 64-bit offset"
NOT_A_TABLE = "a union member that is not a table"


class Enum(Struct, frozen=True):
    kind: str
    values: dict[int, str]


class Union(Struct, frozen=True):
    members: dict[int, Member]


class Unreadable(Struct, frozen=True):
    """It is a fault only if a message can hold it: a plugin has schemas for other purposes too."""

    reason: str


class Declaration(NamedTuple):
    file: str
    body: Table | Enum | Union | Unreadable
    """A table still has the tag of each of its unions as a field."""
    is_root: bool = False


Declarations = dict[str, Declaration]
"""By full name, such as `Tryll.NodeParams.GenerateParams`."""


def unsupported(name: str, construct: str) -> FormatError:
    return FormatError(f"{name} is {construct}, which tryll-capture cannot decode")


def link(files: Mapping[str, Declarations], origin: str) -> Schema:
    """The types that a message can hold, each by its short name unless two share one."""
    declared = _merge(files.values())
    try:
        body = _message_union(declared, origin)
        reached = _reach(declared, body)
    except LookupError as missing:
        # Some of flatc's files are empty by right, so these are only suspects.
        blank = ", ".join([file for file, found in files.items() if not found][:_MAX_SUSPECTS])
        suspects = blank and f" (no table or enum could be read in {blank})"
        raise FormatError(f"{missing}{suspects}; give a whole, undamaged plugin") from None
    uses = Counter(map(_short, reached))
    names = {full: _short(full) if uses[_short(full)] == 1 else full for full in reached}

    def linked(field: Field) -> Field:
        target = reached.get(field.ref)
        kind = target.kind if isinstance(target, Enum) else field.kind
        return replace(field, kind=kind, ref=names.get(field.ref, ""))

    schema = Schema({}, {}, {}, {})
    for full in sorted(reached, key=names.__getitem__):
        match reached[full]:
            case Table(fields):
                schema.tables[names[full]] = Table(tuple(map(linked, fields)))
            case Enum(values=values):
                schema.enums[names[full]] = dict(sorted(values.items()))
            case Union(members):
                schema.unions[names[full]] = {
                    tag: Member(member.name, names[member.table])
                    for tag, member in sorted(members.items())
                }
    nests = any(f.ref == names[body] for table in schema.tables.values() for f in table.fields)
    members = schema.unions[names[body]] if nests else schema.unions.pop(names[body])
    messages = {tag: MessageType(member.name, member.table) for tag, member in members.items()}
    return with_marks(replace(schema, messages=messages), CORE_MARKS)


def _merge(files: Iterable[Declarations]) -> Declarations:
    """A folder may hold two releases, and a blend of them would be neither."""
    declared: Declarations = {}
    for name, found in chain.from_iterable(file.items() for file in files):
        first = declared.setdefault(name, found)
        # By repr, since a default of NaN does not equal itself.
        if first is not found and repr(first.body) != repr(found.body):
            reason = f"{name} is declared differently in {found.file}; give one release's folder"
            declared[name] = first._replace(body=Unreadable(reason))
    return declared


def _short(name: str) -> str:
    return name.rpartition(".")[2]


def _message_union(declared: Declarations, origin: str) -> str:
    """Files beside the protocol's have roots of their own, so the name counts before the mark."""
    roots = [name for name, found in declared.items() if found.is_root or _short(name) == ROOT]
    for name in sorted(roots, key=lambda n: (_short(n) != ROOT, not declared[n].is_root, n)):
        file, body, _ = declared[name]
        if isinstance(body, Unreadable) and _short(name) == ROOT:
            raise FormatError(f"{file}: {body.reason}")
        if isinstance(body, Table):
            for field in _fold_unions(name, file, body).fields:
                if field.kind == "union" and field.slot == 1:
                    _resolve(declared, field.ref, Union, f"{file}: {name}.{field.name}")
                    return field.ref
    raise LookupError(f"{origin}: no root table {ROOT} that starts with a union, as Tryll's has")


def _reach(declared: Declarations, start: str) -> dict[str, Table | Enum | Union]:
    reached: dict[str, Table | Enum | Union] = {}
    waiting: list[tuple[str, type[Table | Enum | Union], str]] = [(start, Union, "")]
    while waiting:
        name, sort, user = waiting.pop()
        body, file = _resolve(declared, name, sort, user), declared[name].file
        if name in reached:
            continue
        if isinstance(body, Table):
            body = _fold_unions(name, file, body)
            for field in (field for field in body.fields if field.ref):
                sort = Enum if field.kind in SCALARS else Table if field.kind == "table" else Union
                waiting.append((field.ref, sort, f"{file}: {name}.{field.name}"))
        elif isinstance(body, Union):
            waiting += [(m.table, Table, f"{file}: {name}.{m.name}") for m in body.members.values()]
        reached[name] = body
    return reached


def _resolve(
    declared: Declarations, name: str, sort: type[Table | Enum | Union], user: str
) -> Table | Enum | Union:
    if name not in declared:
        raise LookupError(f"{user} needs {name}, which no file declares")
    file, body, _ = declared[name]
    if isinstance(body, Unreadable):
        raise FormatError(f"{file}: {body.reason}")
    if not isinstance(body, sort):
        raise FormatError(f"{user} takes {name} for a {sort.__name__.lower()}, which it is not")
    return body


def _fold_unions(name: str, file: str, table: Table) -> Table:
    """On the wire a union is two fields, and only the first, its tag, says which union."""
    fields: dict[int, Field] = {}
    for field in sorted(table.fields, key=lambda field: field.slot):
        if field.slot in fields:
            raise FormatError(f"{file}: {name} has two fields in slot {field.slot}")
        if field.kind == "union":
            tag = fields.pop(field.slot - 1, None)
            if tag is None or tag.kind != "u8" or not tag.ref:
                raise FormatError(f"{file}: the union {name}.{field.name} has no one-byte tag")
            field = replace(field, ref=tag.ref)
        fields[field.slot] = field
    return Table(tuple(fields.values()))
