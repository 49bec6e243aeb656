"""Random messages, encoded by flatc: our decoding must equal its `--json`."""

import json
import random

import pytest

from tests.support.flatc import BFBS, CORE_FBS, generate, to_binary, to_json
from tests.support.plugins import LATER_ROOT, large_schema, write
from tryll_protocol.tryll.schema.bfbs import read_bfbs
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.wire.codec import Decoder
from tryll_protocol.tryll.wire.message import UNDECODED, is_omitted

WORDS = ["", "Ahoy", 'say "no"\n', "café ☕ 🦜", "back\\slash\0"]


class Inventor:
    """Payloads in flatc's JSON, with fields left out at random."""

    def __init__(self, schema):
        self.schema, self.dice = schema, random.Random(4)

    def table(self, name, depth=0):
        payload = {}
        for field in self.schema.table(name).fields:
            if not field.required and self.dice.random() < 0.2 + 0.2 * depth:
                continue
            if field.kind == "union":
                member = self.dice.choice(list(self.schema.unions[field.ref].values()))
                payload[f"{field.name}_type"] = member.name
                payload[field.name] = self.table(member.table, depth + 1)
            elif field.vector:
                payload[field.name] = [
                    self.item(field, depth) for _ in range(self.dice.randrange(4))
                ]
            else:
                payload[field.name] = self.item(field, depth)
        return payload

    def item(self, field, depth):
        if field.kind == "table":
            return self.table(field.ref, depth + 1)
        if field.ref:
            return self.dice.choice([*self.schema.enums[field.ref].values(), 124])
        if field.kind in ("string", "bool"):
            return self.dice.choice(WORDS if field.kind == "string" else [True, False])
        if field.kind[0] == "f":
            return self.dice.choice([0.0, 0.1, -2.5, 1234.5])
        span = 2 ** int(field.kind[1:])
        lowest = -span // 2 if field.kind[0] == "i" else 0
        return self.dice.choice([lowest, lowest + span - 1, lowest + self.dice.randrange(span)])


def assert_agree(ours, theirs, path):
    """Equal but for the log's own conventions, and flatc's twelve decimal places."""
    if is_omitted(ours):
        assert ours["count"] == len(theirs), path
    elif isinstance(ours, dict):
        no_union = [k for k, v in theirs.items() if v == "NONE" and k not in ours]
        keys = [key for key in theirs if not (key in no_union and key.endswith("_type"))]
        assert [key for key in ours if key != UNDECODED] == keys, path
        for key in keys:
            assert_agree(ours[key], theirs[key], f"{path}.{key}")
    elif isinstance(ours, list):
        for one, other in zip(ours, theirs, strict=True):
            assert_agree(one, other, path)
    elif isinstance(ours, float):
        assert ours == pytest.approx(theirs, rel=1e-7, abs=1e-12), path
    else:
        assert (ours, type(ours)) == (theirs, type(theirs)), path


@pytest.mark.parametrize("which", ["core", "later", "large"])
@pytest.mark.parametrize("flags", [(), ("--force-defaults",)])
def test_our_decoding_equals_flatcs_json(which, flags, tmp_path):
    large = write(tmp_path, {"large.fbs": large_schema(3)}) / "large.fbs"
    fbs = {"core": CORE_FBS, "later": LATER_ROOT, "large": large}[which]
    bfbs = generate(BFBS, tmp_path, fbs) / f"{fbs.stem}.bfbs"
    schema = CORE if which == "core" else read_bfbs(bfbs.read_bytes(), bfbs.name)
    inventor, decoder = Inventor(schema), Decoder(schema)
    types = list(schema.messages.values()) * (200 // len(schema.messages))
    documents = [{"body_type": each.name, "body": inventor.table(each.table)} for each in types]

    bodies = to_binary(fbs, documents, tmp_path, *flags)

    for sent, body, judged in zip(documents, bodies, to_json(fbs, bodies, tmp_path), strict=True):
        message = decoder.decode(body)
        assert message.type == judged["body_type"]
        assert_agree(message.payload, judged["body"], message.type)
        as_text = json.dumps({"type": sent["body_type"], "payload": sent["body"]}).encode()
        assert decoder.decode(as_text, text=True) == message
