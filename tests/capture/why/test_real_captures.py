"""Requests that real clients sent, through the recorder: every part of each can be left out."""

import json

from tests.support.model_talk import CAPTURES, captured
from tryll_protocol.why.parts import parts_of
from tryll_protocol.why.request import EditableRequest


def test_every_recorded_part_can_be_left_out(tmp_path):
    dialects = set()
    for turn in captured(*CAPTURES).turns(tmp_path):
        for node in (node for node in turn.nodes if node.prompt):
            request, parts = EditableRequest(turn, node), parts_of(turn, node)
            dialects.add(request.exchange.dialect)
            assert [part for part in parts if not request.can_leave_out(part)] == []
            whole = len(json.dumps(request.without([]), ensure_ascii=False))
            for part in (part for part in parts[:8] if len(part.text) > 1):
                assert len(json.dumps(request.without([part]), ensure_ascii=False)) < whole
    assert len(dialects) >= 5
