"""The schema behind the headers of `flatc --cpp`."""

import re
from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from tryll_protocol.errors import FormatError
from tryll_protocol.tryll.schema.declarations import (
    NOT_A_TABLE,
    STRUCT,
    UNION_VECTOR,
    WIDE_OFFSET,
    Declaration,
    Declarations,
    Enum,
    Union,
    Unreadable,
    link,
    unsupported,
)
from tryll_protocol.tryll.schema.model import Field, Member, Schema, Table
from tryll_protocol.tryll.schema.source_text import CodeBlock, attempt, blocks, number, slot_at

_KINDS = {"bool": "bool", "float": "f32", "double": "f64"} | {
    f"{sign}int{bits}_t": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}

# flatc puts `_` after a name that is one of these.
_KEYWORD = re.compile(
    """(alignas|alignof|and|and_eq|asm|atomic_cancel|atomic_commit|atomic_noexcept|auto|bitand
    |bitor|bool|break|case|catch|char|char16_t|char32_t|class|compl|concept|const|constexpr
    |const_cast|continue|co_await|co_return|co_yield|decltype|default|delete|do|double
    |dynamic_cast|else|enum|explicit|export|extern|false|float|for|friend|goto|if|import|inline
    |int|long|module|mutable|namespace|new|noexcept|not|not_eq|nullptr|operator|or|or_eq|private
    |protected|public|register|reinterpret_cast|requires|return|short|signed|sizeof|static
    |static_assert|static_cast|struct|switch|synchronized|template|this|thread_local|throw|true
    |try|typedef|typeid|typename|union|unsigned|using|virtual|void|volatile|wchar_t|while|xor
    |xor_eq)_""",
    re.VERBOSE,
)

_RUNTIME = re.compile(r"(?:::)?\bflatbuffers::")
_TABLE = re.compile(r"struct (\w+) (?:FLATBUFFERS_FINAL_CLASS|final) ?: ?private Table$")
_OBJECT = re.compile(r"struct \w+ ?: ?public NativeTable$")
_STRUCT = re.compile(r"FLATBUFFERS_MANUALLY_ALIGNED_STRUCT\(\d+\) (\w+)")
_ENUM = re.compile(r"enum (?:class )?(\w+) ?: ?(\w+)$")
_ENUM_SIZE = re.compile(r"\( ?& ?EnumValues(\w+)\(\)\) ?\[(\d+)\]$")
_UNION_VERIFIER = re.compile(r"bool Verify\w+\( ?Verifier[^,]*, const void ?\* ?obj, (\w+) type\)$")
_ROOT = re.compile(r"\bGetRoot<([\w:]+)>")

_OFFSET = re.compile(r"\b(VT_\w+) ?= ?(\d+)")
_GETTER = re.compile(r"\b(\w+)\(\) const \{ ?return ([^;]*?\((VT_\w+)[^;]*);")
_REQUIRED = re.compile(r"VerifyOffsetRequired\( ?verifier, (VT_\w+)\)")
_SCALAR = re.compile(r"GetField<(\w+)>\(\w+, (.+)\)( != 0)?")
_CAST = re.compile(r"static_cast<([\w:]+)>\( ?(.+)\)")
_OPTIONAL = re.compile(r"GetOptional<(\w+), ([\w:]+)>\(\w+\)")
_POINTER = re.compile(r"GetPointer< ?const (.+?) ?\*>\( ?\w+\)")
_OFFSET_VECTOR = re.compile(r"Vector<Offset<([\w:]+)> ?>")
_SCALAR_VECTOR = re.compile(r"Vector<([\w:]+)>")
_CASE = re.compile(r"case ([\w:]+): \{([^}]*)\}")
_MEMBER = re.compile(r"reinterpret_cast<const ([\w:]+) ?\*>.*VerifyTable")


def read_cpp(headers: Mapping[str, str], origin: str) -> Schema:
    """`headers` has each file's text by its name. Raises FormatError."""
    return link(
        {file: _CppHeader(file, text).declarations() for file, text in headers.items()}, origin
    )


class _CppHeader:
    """flatc spreads what it knows of a type over several blocks, all in the one file."""

    def __init__(self, file: str, text: str) -> None:
        self._file = file
        self._blocks = list(blocks(file, _RUNTIME.sub("", text)))
        self._roots = {_type_name(name) for name in _ROOT.findall(text)}
        self._sizes: dict[str, int] = {}
        self._verifiers: dict[str, str] = {}
        self._objects: dict[str, str] = {}
        for block in self._blocks:
            if found := _ENUM_SIZE.search(block.head):
                self._sizes[_declared(block, found[1])] = int(found[2])
            elif found := _UNION_VERIFIER.search(block.head):
                self._verifiers[_declared(block, found[1])] = block.body
            elif _OBJECT.search(block.head) and (found := re.search(r"typedef (\w+)", block.body)):
                self._objects[_declared(block, found[1])] = block.body

    def declarations(self) -> Declarations:
        declared = {}
        for block in self._blocks:
            if found := _TABLE.search(block.head):
                name = _declared(block, found[1])
                body = attempt(partial(self._table, name, block.body))
            elif found := _ENUM.search(block.head):
                name = _declared(block, found[1])
                body = attempt(partial(self._enum, name, found[1], found[2], block.body))
            elif found := _STRUCT.search(block.head):
                name = _declared(block, found[1])
                body = Unreadable(str(unsupported(name, STRUCT)))
            else:
                continue
            declared[name] = Declaration(self._file, body, name in self._roots)
        return declared

    def _table(self, table: str, body: str) -> Table:
        offsets = dict(_OFFSET.findall(body))
        required = set(_REQUIRED.findall(body))
        fields = []
        for getter, expression, constant in _GETTER.findall(body):
            if constant not in offsets:
                raise FormatError(f"{table}.{getter} reads {constant}, which has no offset")
            name = f"{table}.{_unescape(getter)}"
            field = Field(_unescape(getter), slot_at(offsets.pop(constant), name), "")
            field = _typed(replace(field, required=constant in required), expression, name)
            fields.append(self._refined(field, table, getter) if field.vector else field)
        if offsets:
            raise FormatError(f"cannot read the accessor of {table}'s {next(iter(offsets))}")
        return Table(tuple(fields))

    def _refined(self, field: Field, table: str, getter: str) -> Field:
        """A getter shows a vector of bools or enums as integers. The object API has the type."""
        found = re.search(rf"std::vector<([\w:]+)> {getter}\b", self._objects.get(table, ""))
        if found and field.kind not in ("string", "table"):
            return _scalar(field, field.kind, found[1])
        return field

    def _enum(self, name: str, prefix: str, base: str, body: str) -> Enum | Union:
        if base not in _KINDS or name not in self._sizes:
            raise FormatError(f"cannot read `enum {prefix} : {base}`")
        # After its own values come flatc's: MIN and MAX, or NONE and ANY.
        pairs = [entry.partition("=") for entry in body.split(",")[: self._sizes[name]]]
        values = {key.strip(): int(number(n.strip(), _KINDS[base], name)) for key, _, n in pairs}
        prefix = f"{prefix}_" if all(key.startswith(f"{prefix}_") for key in values) else ""
        names = {value: _unescape(key.removeprefix(prefix)) for key, value in values.items()}
        if name not in self._verifiers:
            return Enum(_KINDS[base], names)
        cases = {key.rpartition(":")[2]: code for key, code in _CASE.findall(self._verifiers[name])}
        members = {}
        for key, tag in values.items():
            if found := _MEMBER.search(cases.get(key, "")):
                members[tag] = Member(names[tag], _type_name(found[1]))
            elif tag:
                raise unsupported(f"{name}.{names[tag]}", NOT_A_TABLE)
        return Union(members)


def _typed(field: Field, expression: str, name: str) -> Field:
    """`field` with the type and default that its getter's expression shows."""
    if found := _POINTER.fullmatch(expression):
        return _pointer(field, found[1], name)
    optional = _OPTIONAL.fullmatch(expression)
    if optional and optional[1] in _KINDS:
        stored, shown = optional.groups()
        return _scalar(replace(field, default=None), _KINDS[stored], shown)
    cast = _CAST.fullmatch(expression)  # An enum is read as an integer, and then cast.
    scalar = _SCALAR.fullmatch(cast[2] if cast else expression)
    if scalar and scalar[1] in _KINDS:
        stored, literal, is_bool = scalar.groups()
        kind = _KINDS[stored]
        shown = cast[1] if cast else "bool" if is_bool else stored
        return _scalar(replace(field, default=number(literal, kind, name)), kind, shown)
    if expression.startswith(("GetStruct", "GetPointer64")):
        raise unsupported(name, STRUCT if expression.startswith("GetStruct") else WIDE_OFFSET)
    raise FormatError(f"cannot read `{expression[:80]}`, the accessor of {name}")


def _scalar(field: Field, stored: str, shown: str) -> Field:
    if shown in _KINDS:
        return replace(field, kind=_KINDS[shown])
    return replace(field, kind=stored, ref=_type_name(shown))


def _pointer(field: Field, target: str, name: str) -> Field:
    if found := _SCALAR_VECTOR.fullmatch(target):  # `link` gives an enum its own kind
        return _scalar(replace(field, vector=True), "u8", found[1])
    if found := _OFFSET_VECTOR.fullmatch(target):
        field, target = replace(field, vector=True), found[1]
    if target == "void":
        if field.vector:
            raise unsupported(name, UNION_VECTOR)
        return replace(field, kind="union")
    if target == "String":
        return replace(field, kind="string")
    if target.startswith("Vector<const "):
        raise unsupported(name, STRUCT)
    if not re.fullmatch(r"[\w:]+", target):
        raise FormatError(f"cannot read `{target[:80]}`, the type of {name}")
    return replace(field, kind="table", ref=_type_name(target))


def _declared(block: CodeBlock, name: str) -> str:
    return _type_name(block.full_name(name))


def _type_name(spelled: str) -> str:
    return ".".join(map(_unescape, re.findall(r"\w+", spelled)))


def _unescape(name: str) -> str:
    return name[:-1] if _KEYWORD.fullmatch(name) else name
