"""Makes the page's shapes.d.ts from the Python shapes: `python -m tests.support.typescript`."""

import json
from typing import get_args

from msgspec import inspect

from tryll_capture.control.status import Status
from tryll_capture.viewer.page import shapes
from tryll_capture.viewer.page.assets import STATIC

FILE = STATIC / "shapes.d.ts"
HEADING = "// Generated from page/shapes.py by `python -m tests.support.typescript`. Do not edit.\n"
RENAMED = {"Node": "Step"}  # the browser has a Node of its own
EXPERIMENTS = shapes.ExperimentNews | shapes.Retrial
WIDTH = 100
PLAIN = {
    inspect.AnyType: "string",  # present.turn_detail has made every free-form value text
    inspect.StrType: "string",
    inspect.IntType: "number",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.NoneType: "null",
}


def declarations():
    interfaces = {}
    for root in inspect.multi_type_info(
        [*get_args(shapes.Query | shapes.Reply | EXPERIMENTS), shapes.EmbeddedItem, Status]
    ):
        _spell(root, interfaces)
    return "\n".join([HEADING, *(interfaces[name][1] for name in sorted(interfaces))])


def _spell(kind, interfaces):
    """The type in TypeScript. Each struct that it names is added to `interfaces`."""
    match kind:
        case inspect.StructType(cls=cls):
            name = RENAMED.get(cls.__name__, cls.__name__)
            if name not in interfaces:
                interfaces[name] = cls, ""
                fields = "".join(_field(cls, field, interfaces) for field in kind.fields)
                interfaces[name] = cls, f"interface {name} {{\n{fields}}}\n"
            assert interfaces[name][0] is cls, f"two shapes are called {name}"
            return name
        case inspect.UnionType(types=types):
            return " | ".join(_spell(each, interfaces) for each in types)
        case inspect.LiteralType(values=values):
            return " | ".join(map(json.dumps, values))
        case inspect.CollectionType(item_type=item):
            spelled = _spell(item, interfaces)
            is_union = " | " in spelled and not isinstance(item, inspect.TupleType)
            return f"({spelled})[]" if is_union else f"{spelled}[]"
        case inspect.TupleType(item_types=items):
            return f"[{', '.join(_spell(item, interfaces) for item in items)}]"
        case inspect.DictType(value_type=value):
            return f"Record<string, {_spell(value, interfaces)}>"
    return PLAIN[type(kind)]


def _field(cls, field, interfaces):
    optional = not field.required and cls.__struct_config__.omit_defaults
    spelled = _spell(field.type, interfaces)
    if optional and field.default is None:
        spelled = spelled.removesuffix(" | null")
    head = f"  {field.encode_name}{'?' if optional else ''}:"
    if len(f"{head} {spelled};") > WIDTH:  # as prettier would break it
        return head + "".join(f"\n    | {each}" for each in spelled.split(" | ")) + ";\n"
    return f"{head} {spelled};\n"


if __name__ == "__main__":
    FILE.write_text(declarations(), "utf-8", newline="\n")
