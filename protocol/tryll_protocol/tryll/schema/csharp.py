"""The schema behind the files of `flatc --csharp`."""

import re
from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from tryll_protocol.errors import FormatError
from tryll_protocol.tryll.schema.declarations import (
    NOT_A_TABLE,
    STRUCT,
    UNION_VECTOR,
    Declaration,
    Declarations,
    Enum,
    Union,
    link,
    unsupported,
)
from tryll_protocol.tryll.schema.model import SCALARS, Field, Member, Schema, Table
from tryll_protocol.tryll.schema.source_text import attempt, blocks, number, slot_at

_KINDS = {
    "bool": "bool", "sbyte": "i8", "byte": "u8", "short": "i16", "ushort": "u16", "int": "i32",
    "uint": "u32", "long": "i64", "ulong": "u64", "float": "f32", "double": "f64",
}  # fmt: skip

_TABLE = re.compile(r"\bstruct (\w+) ?: ?IFlatbufferObject$")
_ENUM = re.compile(r"\benum (\w+) ?: ?(\w+)$")
_VERIFIER = re.compile(r"\bclass (\w+)Verify$")

_GETTER = re.compile(
    r"public ([\w.]+)\?? (\w+)(<TTable>)?(\(int j\)|\(\))?(?: where [^{]*)? \{(?: get \{)?"
    r" int o = __p\.__offset\((\d+)\); return o != 0 \? ([^;]*);"
)
_READ = re.compile(r"__p\.bb\.Get(\w*)\(")
_ADD = re.compile(r"void Add\w+\([^)]*\) \{ builder\.Add\w+\((\d+), [^,;]+?(?:, ([^;]+))?\);")
_REQUIRED = re.compile(r"builder\.Required\(o, (\d+)\)")
_PARAMETER = re.compile(r"(\w+) = ")
_MEMBER = re.compile(r"case [\w.]*\.(\w+): result = ([\w.]+)Verify\.Verify\(")


def read_csharp(sources: Mapping[str, str], origin: str) -> Schema:
    """`sources` has each file's text by its name. Raises FormatError."""
    return link({file: _declarations(file, text) for file, text in sources.items()}, origin)


def _declarations(file: str, text: str) -> Declarations:
    # `@` lets a keyword be a name, and means nothing else in this code.
    found_blocks = list(blocks(file, text.replace("@", "").replace("global::", "")))
    verifiers = {
        block.full_name(found[1]): block.body
        for block in found_blocks
        if (found := _VERIFIER.search(block.head))
    }
    declared = {}
    for block in found_blocks:
        if found := _TABLE.search(block.head):
            name = block.full_name(found[1])
            body = attempt(partial(_table, name, block.body))
        elif found := _ENUM.search(block.head):
            name = block.full_name(found[1])
            body = attempt(partial(_enum, name, found[2], block.body, verifiers.get(name)))
        else:
            continue
        declared[name] = Declaration(file, body, f"void Finish{found[1]}Buffer(" in block.body)
    return declared


def _enum(name: str, base: str, body: str, verifier: str | None) -> Enum | Union:
    if base not in _KINDS:
        raise FormatError(f"cannot read `enum {name} : {base}`")
    pairs = [entry.partition("=") for entry in body.split(",") if entry.strip()]
    values = {int(number(n.strip(), _KINDS[base], name)): key.strip() for key, _, n in pairs}
    if verifier is None:
        return Enum(_KINDS[base], values)
    tables = dict(_MEMBER.findall(verifier))
    for tag, key in values.items():
        if tag and key not in tables:
            raise unsupported(f"{name}.{key}", NOT_A_TABLE)
    return Union({tag: Member(key, tables[key]) for tag, key in values.items() if tag})


def _table(table: str, body: str) -> Table:
    if "private Struct __p;" in body:
        raise unsupported(table, STRUCT)
    # The builder's methods give defaults as numbers, where the getters name enum members.
    defaults = {int(slot): default for slot, default in _ADD.findall(body)}
    required = {slot_at(offset, table) for offset in _REQUIRED.findall(body)}
    fields: dict[int, Field] = {}
    for shown, getter, generic, arguments, offset, expression in _GETTER.findall(body):
        name = f"{table}.{getter}"
        slot = slot_at(offset, name)
        if slot in fields or "__vector_len(" in expression:
            continue
        field = Field(getter, slot, "", vector=arguments == "(int j)", required=slot in required)
        field = _typed(field, "union" if generic else shown, expression, name)
        fields[slot] = _with_default(field, defaults.get(slot), name)
    if lost := defaults.keys() - fields.keys():
        raise FormatError(f"cannot read the accessor of slot {min(lost)} of {table}")
    return Table(_named(list(fields.values()), table, body))


def _typed(field: Field, shown: str, expression: str, name: str) -> Field:
    """`field` with the type that its getter returns."""
    if shown == "union" and field.vector:
        raise unsupported(name, UNION_VECTOR)
    if shown in ("union", "string") or shown in _KINDS:
        return replace(field, kind=_KINDS.get(shown, shown))
    if "__indirect(" in expression:
        return replace(field, kind="table", ref=shown)
    if "__assign(" in expression:
        raise unsupported(name, STRUCT)
    if (read := _READ.search(expression)) and (kind := _KINDS.get(read[1].lower() or "byte")):
        return replace(field, kind=kind, ref=shown)
    raise FormatError(f"cannot read `{expression[:80]}`, the accessor of {name}")


def _with_default(field: Field, literal: str | None, name: str) -> Field:
    if literal is None:
        raise FormatError(f"{name} is read from slot {field.slot}, which no Add method writes")
    if field.vector or field.kind not in SCALARS:
        return field
    return replace(field, default=number(literal, field.kind, name) if literal else None)


def _named(fields: list[Field], table: str, body: str) -> tuple[Field, ...]:
    """Getters are in PascalCase. The schema's names survive in the parameters of Create."""
    short = table.rpartition(".")[2]
    create = re.search(rf" Create{short}\( ?FlatBufferBuilder builder([^{{]*)\{{", body)
    names = _PARAMETER.findall(create[1]) if create else []
    if len(names) != len(fields):
        raise FormatError(
            f"{table} has {len(fields)} readable fields, but Create{short} takes {len(names)}"
        )
    return tuple(map(_renamed, fields, names))


def _renamed(field: Field, parameter: str) -> Field:
    is_offset = field.vector or field.kind not in SCALARS
    return replace(field, name=parameter.removesuffix("Offset") if is_offset else parameter)
