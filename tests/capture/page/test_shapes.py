"""JavaScript is type-checked against shapes.d.ts, so that file must tell the truth."""

import re

from tryll_capture.control.status import Status
from tryll_capture.page import shapes
from tryll_capture.page.assets import STATIC
from tryll_protocol.turns import turn

STRUCTS = vars(turn) | vars(shapes)
STRUCTS |= {"Status": Status, "Step": turn.Node, "Message": turn.PromptMessage}


def test_every_field_that_the_page_reads_is_one_that_python_sends():
    declared = (STATIC / "shapes.d.ts").read_text("utf-8")
    interfaces = dict(
        re.findall(r"^interface (\w+) \{\n(.*?)^\}", declared, re.MULTILINE | re.DOTALL)
    )
    del interfaces["Source"]
    assert len(interfaces) > 20
    for name, body in interfaces.items():
        fields = set(re.findall(r"^  (\w+)\??:", body, re.MULTILINE))
        assert fields <= set(STRUCTS[name].__struct_fields__), name
