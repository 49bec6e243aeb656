"""Exports of what real model servers said."""

import json
from pathlib import Path

import jsonschema
import pytest

from tests.support.journals import exported
from tests.support.model_talk import CAPTURES, captured, read_turns
from tryll_protocol.agent_log.check import check_log
from tryll_protocol.redaction.redactor import Redactor

SCHEMA = json.loads((Path(__file__).parents[3] / "docs/agent-log.schema.json").read_text("utf-8"))
POLICIES = {
    "plain": None,
    "redact": {},
    "no-prompts": {"secrets": False, "prompts": False},
    "redact-text": {"all_text": True},
}


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return captured(*CAPTURES).journal(tmp_path_factory.mktemp("translated"))


@pytest.mark.parametrize("policy", POLICIES)
def test_it_is_valid_and_says_what_it_was_translated_from(journal, tmp_path, policy):
    options = POLICIES[policy]
    data = exported(journal, redactor=None if options is None else Redactor(**options))
    log = json.loads(data)
    jsonschema.validate(log, SCHEMA)
    assert check_log([data], "log.json").problems.first == []

    (file := tmp_path / "log.json").write_bytes(data)
    original, shown = ([turn for turn, _ in read_turns(path)] for path in (journal, file))
    dialects = [turn.translated_from for turn in original]
    assert [turn.translated_from for turn in shown] == dialects
    assert set(log["capture"]["epochs"][0]["translated_from"]) == set(dialects)

    prompts = [message for turn in original for node in turn.nodes for message in node.prompt]
    personas = {message.content for message in prompts if message.role == "system"}
    quoted = {persona for persona in personas if json.dumps(persona)[1:-1].encode() in data}
    assert personas
    assert quoted == (personas if policy in ("plain", "redact") else set())
    said, still_said = ([(t.input, t.answer) for t in turns] for turns in (original, shown))
    assert (still_said == said) == (policy != "redact-text")
