"""`export --redact` and `--redact-text`, through the real command."""

import json

import pytest

from tests.support.command import cli, cli_json
from tests.support.documents import saved
from tests.support.journals import document, exported, write_journal
from tests.support.talk import ask, create, done, error, m, node_event, session, token
from tryll_capture.export.request import FORMATS
from tryll_protocol.redaction.redactor import Redactor

# Built from parts, so that secret scanners leave this file alone.
KEY = "sk-" + "Zq81xWv7Kd03LmNp55Ty"
SECRETS = (KEY[3:11], KEY[-8:], "annlee", "hunter2")
STORY = "secret_door=north by the Kraken"


def conversation():
    said = f"{STORY}, {KEY}, annlee@example.com"
    arguments = {"to": said, "password": "hunter2"}
    call = {"name": "mail", "arguments_json": json.dumps(arguments)}
    prompt = {"prompt": [{"role": "user", "content": said}]}
    nodes = [
        ("Retrieve", "lore", {"query": said}, {"results": [{"id": "a", "text": said}]}),
        ("ToolCall", "tools", prompt, {"tool_calls": [call]}),
        ("Generate", "talk", prompt, {"text": said}),
    ]
    diagnostics = {
        "duration_s": 0.25,
        "tool_calls": [{"name": "mail", "params": arguments}],
        "nodes": [
            {"_type": f"{kind}Node", "name": name, "diagnostics": {"input": given, "output": made}}
            for kind, name, given, made in nodes
        ],
    }
    variable = {"name": "password", "value_type": "VarString", "value": {"v": "hunter2"}}
    pairs = {"tool_name": "mail", "arguments_json": call["arguments_json"]}
    result = {"call_id": "c1", "result": said}
    return [
        session(exe_path="C:\\Users\\annlee\\Tryll\\server.exe"),
        create(2, 7, variables=[variable]),
        ask(3, 7, said),
        node_event(3, 7, "tool_call", call_id="c1", disposition="await_result", **pairs),
        m("ResumeAgentRequest", request_id=4, agent_id=7, tool_results=[result]),
        m("Ack", request_id=4),
        token(3, 7, f"{STORY}, {KEY[:2]}"),
        token(3, 7, KEY[2:12]),
        m("TtsAudioFrame", request_id=3, agent_id=7, pcm=bytes(8), node_name="talk"),
        token(3, 7, KEY[12:]),
        done(3, 7, diagnostics, tokens_generated=3),
        ask(5, 7, "again"),
        error(5, 4001, 7, "cannot open /home/annlee/Kraken.gguf"),
        done(5, 7, status="Error"),
        "hangup",
    ]


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return write_journal(tmp_path_factory.mktemp("sharing") / "journal.db", conversation())


def leaks(text):
    return [secret for secret in SECRETS if secret in text]


def outline(log):
    return [event | {"payload": None} for event in log["events"]], log["turns"]


def test_the_default_export_is_unredacted_and_says_so(journal):
    result = cli("export", "--journal", journal, "-o", "-")
    assert leaks(result.stdout) == list(SECRETS)
    assert "unredacted" in result.stderr


@pytest.mark.parametrize("coalesce", ["--coalesce", "--no-coalesce"])
@pytest.mark.parametrize("flag", ["--redact", "--redact-text"])
def test_a_redacted_log_keeps_its_shape_and_passes_check(journal, tmp_path, flag, coalesce):
    out = tmp_path / "shared.json"
    result = cli("export", "--journal", journal, "-o", out, flag, coalesce)
    text = out.read_text("utf-8")
    assert leaks(text + result.stderr) == []
    assert (STORY in text, "Kraken" in text) == (flag == "--redact",) * 2
    assert "API keys" in result.stderr
    assert "2 user names in paths" in result.stderr
    assert outline(json.loads(text)) == outline(
        document(journal, coalesce=coalesce == "--coalesce")
    )
    cli("check", out)


@pytest.mark.parametrize("all_text", [False, True])
@pytest.mark.parametrize("format", [name for name in FORMATS if name != "html"])
def test_every_format_is_redacted_and_as_long_as_before(journal, format, all_text):
    plain = exported(journal, format=format).decode()
    text = exported(journal, format=format, redactor=Redactor(all_text=all_text)).decode()
    assert leaks(plain)
    assert leaks(text) == []
    assert ("Kraken" in text) != all_text
    assert "mail" in text
    assert len(text.splitlines()) == len(plain.splitlines())


@pytest.mark.parametrize("format", FORMATS)
def test_no_prompts_keeps_only_what_was_said(tmp_path, format):
    prompt = [{"role": "user", "content": "hush-hush"}, {"role": "user", "content": "Again?"}]
    node = {"_type": "GenerateNode", "name": "talk", "diagnostics": {"input": {"prompt": prompt}}}
    later = [ask(4, 7, "Again?"), token(4, 7, "Aye."), done(4, 7, {"nodes": [node]})]
    journal = write_journal(tmp_path / "j.db", [session(), create(2, 7), later])
    text = exported(journal, format=format, redactor=Redactor(secrets=False, prompts=False))
    assert b"hush-hush" not in text
    assert b"Aye." in text or format == "agent-actions"
    if format == "agent-log":
        plain = cli("export", "--journal", journal, "-o", "-")
        assert "hush-hush" in plain.stdout
        cli("export", "--journal", journal, "--no-prompts", "-o", tmp_path / "said.json")
        (row,) = cli_json("turns", tmp_path / "said.json", "--json")
        assert (row["input"], row["answer"]) == ("Again?", "Aye.")


def test_what_the_schema_cannot_read_is_said(tmp_path):
    journal = write_journal(tmp_path / "j.db", [m("SaveDialogRequest", request_id=3, agent_id=7)])
    assert "1 message (SaveDialogRequest)" in cli("export", "--journal", journal, "-o", "-").stderr


@pytest.mark.parametrize("filters", [{}, {"turn": "1:7:3"}, {"last": 1}])
@pytest.mark.parametrize("format", ["agent-log", "readback"])
def test_a_password_that_one_turn_names_goes_from_the_turns_around_it(tmp_path, format, filters):
    login = node_event(4, 7, "tool_call", arguments_json='{"password": "hunter2"}')
    steps = [
        [session(), create(2, 7)],
        [ask(3, 7, "It is hunter2"), done(3, 7)],
        [ask(4, 7, "Log in"), login, done(4, 7)],
        [ask(5, 7, "What was it?"), token(5, 7, "hunt"), token(5, 7, "er2"), done(5, 7)],
    ]
    journal = write_journal(tmp_path / "j.db", steps)
    text = exported(journal, format=format, redactor=Redactor(), **filters).decode()
    assert "<redacted>" in text
    assert leaks(text) == []


def test_a_saved_export_is_redacted_with_the_users_patterns(journal, tmp_path):
    file, config = tmp_path / "plugin.json", tmp_path / "capture.toml"
    file.write_bytes(saved(document(journal, coalesce=False), "utf-16"))
    config.write_text("redact_patterns = ['(?i)kraken']", "utf-8")
    log = cli_json("export", file, "--redact", "--no-coalesce", "--config", config, "-o", "-")
    assert [
        event["payload"]["text"] for event in log["events"] if event["type"] == "AnswerText"
    ] == [
        "secret_door=north by the <redacted>, <redacted>",
        "",
        "",
    ]


def test_markers_labels_and_notes_are_redacted(rig):
    daemon = rig().play(conversation())
    daemon.command("mark", text=f"tried {KEY}")
    daemon.command("label", agent="1:7", text="annlee@example.com")
    daemon.cli("score", "1:7:3", "1", "--note", "password=hunter2")
    daemon.command("tag", tags={"tester": "annlee@example.com", "build": "41"})
    daemon.play([ask(3, 7, "Later"), done(3, 7)])
    log = daemon.export("--redact", "--until", "2999-01-01")
    assert log["turns"][-1]["tags"] == {"tester": "<redacted>", "build": "41"}
    assert leaks(json.dumps(log)) == []
    assert log["agents"][0]["label"] == "<redacted>"
    assert [event["payload"] for event in log["events"] if event["kind"] == "marker"] == [
        {"text": "tried <redacted>"},
        {"turn": "1:7:3", "score": 1, "note": "password=<redacted>"},
    ]


def test_the_control_api_takes_every_filter_and_format(rig):
    daemon = rig().play(conversation())
    query = "format=screenplay&where=duration_ms>0&where=output_tokens>1&no_prompts=true&redact=1"
    code, body = daemon.request("GET", f"/v1/export?{query}")
    assert (code, body.count(b"@PLAYER"), leaks(body.decode())) == (200, 1, [])
    code, body = daemon.request("GET", "/v1/export?where=speed>1")
    assert (code, b"ttft_ms" in body) == (400, True)
