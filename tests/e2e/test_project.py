"""A project's own schema, `--diagnostics` and `--launch`, through the real command."""

import json
import shutil
import socket
import sys
from pathlib import Path

import pytest

import tests.support
from tests.support.command import cli, cli_json, eventually
from tests.support.flatc import BFBS, CORE_FBS, build_verifier, generate, to_binary
from tests.support.plugins import LATER, LATER_ROOT, unity_project, unreal_project, write
from tests.support.talk import binary, create, opening, session
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.wire.codec import Decoder
from tryll_protocol.tryll.wire.framing import MAX_FRAME

IDS = {"request_id": 3, "agent_id": 7}
PARAMS = {"system_prompt": "You keep the harbour.", "template": "{{x}}", "sampling": {"top_k": 4}}
GRAPH = {"nodes": [{"name": "talk", "params_type": "GenerateParams", "params": PARAMS}]}
LATER_TALK = [
    ("in", "ConnectionReady", {"protocol_version": 30}),
    ("out", "CreateAgentRequest", {"request_id": 2, "graph": GRAPH, "backstory": "Born at sea."}),
    ("in", "CreateAgentResponse", {"request_id": 2, "agent_id": 7}),
    ("out", "SendMessageRequest", IDS | {"text": "Hello"}),
    ("in", "AnswerText", IDS | {"text": "Ah", "node_name": "talk", "is_delta": True}),
    ("in", "AnswerText", IDS | {"text": "oy", "node_name": "talk", "is_delta": True}),
    ("in", "TurnComplete", IDS),
    ("out", "Whisper", {"request_id": 4, "text": "ps"}),
    ("out", "Whisper", {"request_id": 4, "text": "st"}),
]


@pytest.fixture(scope="module")
def later_talk(tmp_path_factory):
    """A conversation at protocol 30, encoded by flatc."""
    documents = [{"body_type": name, "body": body} for _, name, body in LATER_TALK]
    bodies = to_binary(LATER_ROOT, documents, tmp_path_factory.mktemp("talk"))
    return [(dir, body) for (dir, *_), body in zip(LATER_TALK, bodies, strict=True)]


@pytest.fixture
def game(tmp_path):
    return unreal_project(tmp_path / "My Gamé")


def relay(daemon, talk):
    """Gives what arrived."""
    arrived = []
    for dir, body in talk:
        sender, receiver = (daemon.game, daemon.server)[:: 1 if dir == "out" else -1]
        sender.send(body)
        arrived.append(receiver.recv())
    return arrived


def payloads(log, type):
    return [event["payload"] for event in log["events"] if event["type"] == type]


def assert_rendered_in_full(log):
    (request,) = payloads(log, "CreateAgentRequest")
    params = request["graph"]["nodes"][0]["params"]
    assert (params["system_prompt"], params["template"]) == ("You keep the harbour.", "{{x}}")
    assert (params["sampling"]["top_k"], params["sampling"]["seed"]) == (4, None)
    assert [(p["text"], p["node_name"]) for p in payloads(log, "AnswerText")] == [("Ahoy", "talk")]
    whispers = [event for event in log["events"] if event["type"] == "Whisper"]
    assert [(e["dir"], e["payload"]["text"]) for e in whispers] == [("out", "ps"), ("out", "st")]
    assert "undecoded" not in json.dumps(log)


def test_the_journal_keeps_the_schema_after_the_plugin_has_gone(rig, later_talk, tmp_path):
    daemon = rig("tcp", "--project", unity_project(tmp_path / "game"))
    relay(daemon, later_talk)
    assert daemon.status()["warnings"] == []
    daemon.stop()
    shutil.rmtree(tmp_path / "game")

    log = daemon.export()

    assert_rendered_in_full(log)
    assert log["protocol"] == {"version": 30, "codegen_fingerprint": "0123456789ab"}
    exporter = log["exporter"]
    assert (exporter["host"], exporter["project_name"]) == ("unity", "Harbour")
    assert exporter["plugin_version"] == "0.11.0"


def test_a_mismatch_is_said_everywhere_and_a_later_schema_mends_it(rig, game, later_talk):
    daemon = rig()
    relay(daemon, later_talk)

    export = daemon.cli("export", "-o", "-")

    for said in (export.stderr, daemon.cli("status").stdout, daemon.log()):
        assert "the server speaks 30 and the schema is for 29" in said
    (epoch,) = json.loads(export.stdout)["capture"]["epochs"]
    assert (epoch["server_protocol"], epoch["schema_protocol"]) == (30, 29)
    for mended in (
        daemon.cli("export", "-o", "-", "--project", game),
        daemon.cli("export", "-o", "-", cwd=game / "Plugins"),
    ):
        assert_rendered_in_full(json.loads(mended.stdout))
        assert "mismatch" not in mended.stderr


def test_what_the_core_cannot_read_is_kept_for_a_later_schema_but_audio_is_not(rig, tmp_path):
    moved = CORE_FBS.read_text("utf-8").replace("ulong; text:", "ulong; urgency:int; text:")
    moved = moved.replace("pcm:[ubyte]; node_name:string;", "node_name:string; pcm:[ubyte];")
    fbs, pcm = write(tmp_path, {"moved.fbs": moved}) / "moved.fbs", b"\x01\x7f\x02~" * 8 + b"\x03"
    documents = [
        {"body_type": "ConnectionReady", "body": {"protocol_version": 30}},
        {"body_type": "SendMessageRequest", "body": IDS | {"urgency": 10**6, "text": "Hello"}},
        {"body_type": "TtsAudioFrame", "body": IDS | {"node_name": "talk", "pcm": list(pcm)}},
    ]
    daemon = rig()
    relay(daemon, zip(["in", "out", "in"], to_binary(fbs, documents, tmp_path), strict=True))

    assert payloads(daemon.export(), "SendMessageRequest") == [IDS | {"undecoded": True}]
    mended = daemon.export("--project", unreal_project(tmp_path / "game", [fbs]))
    assert payloads(mended, "SendMessageRequest") == [IDS | {"urgency": 10**6, "text": "Hello"}]
    assert "node_name" not in payloads(mended, "TtsAudioFrame")[0]


def test_export_can_replace_a_wrong_schema_and_add_marks(rig, game, later_talk, tmp_path):
    daemon = rig("tcp", "--schema", CORE_FBS)
    relay(daemon, later_talk)
    marks = write(tmp_path, {"marks.toml": '[marks]\ncoalesce = { Whisper = "last" }'})
    log = daemon.export("--project", game, "--config", marks / "marks.toml")
    assert [answer["text"] for answer in payloads(log, "AnswerText")] == ["Ahoy"]
    assert [whisper["text"] for whisper in payloads(log, "Whisper")] == ["st"]


def test_each_epoch_is_read_by_its_own_version(rig, game, later_talk):
    daemon = rig().play(session(), "hangup")
    daemon.stop()
    relay(daemon.start("--project", game), later_talk)

    log = daemon.export("--project", game)

    assert [epoch["schema_protocol"] for epoch in log["capture"]["epochs"]] == [29, 30]
    assert payloads(log, "ConnectionReady")[0]["version"] == "0.10.1"
    assert_rendered_in_full(log)


def test_a_bfbs_is_trusted_and_takes_marks_from_the_configuration(rig, later_talk, tmp_path):
    generate(BFBS, tmp_path, LATER_ROOT)
    toml = 'schema = "messages.bfbs"\n[marks]\ncoalesce = { Whisper = "last" }\n'
    daemon = rig("tcp", "--config", write(tmp_path, {"tryll.toml": toml}) / "tryll.toml")
    relay(daemon, later_talk)
    assert daemon.status()["warnings"] == []
    assert [whisper["text"] for whisper in payloads(daemon.export(), "Whisper")] == ["st"]


def test_capture_carries_on_without_a_plugin_but_export_refuses(rig, tmp_path):
    bare = write(tmp_path / "bare", {"Game.uproject": "{}"})
    daemon = rig("tcp", "--project", bare).play(opening())
    assert "no Tryll plugin in Plugins/TryllClient" in daemon.status()["warnings"][0]
    assert daemon.export()["agents"][0]["agent_id"] == 7
    assert "no Tryll plugin" in daemon.cli("export", "-o", "-", "--project", bare, expect=2).stderr


def test_schema_shows_what_was_found(game, tmp_path):
    shown = cli("schema", game).stdout
    for line in (
        "protocol     30",
        "AnswerText.text moved from slot 2 to 5",
        "table CannedResponseParams\n    0  storage: string\n    2  default_exit: string",
        "seed: u64 = null",
        "mood: Mood = default",
        "3  Bounded: Tryll.NodeParams.Limits",
    ):
        assert line in shown
    unity = unity_project(tmp_path / "other")
    assert cli_json("schema", game, "--json") == cli_json("schema", unity, "--json")


def test_schema_with_no_path_or_a_bad_one(tmp_path):
    shown = cli("schema", cwd=tmp_path).stdout
    assert "the built-in core" in shown
    assert "changed" not in shown
    refusal = cli("schema", tmp_path, expect=2)
    assert (refusal.stdout, refusal.stderr.count("\n")) == ("", 1)
    assert "no flatc output here" in refusal.stderr


@pytest.mark.parametrize("transport", ["tcp", "ws-json", "ws-to-tcp"])
def test_diagnostics_are_forced_and_the_export_says_so(transport, rig):
    daemon = rig(transport, "--diagnostics").play(session())
    request, response = create(2, 7)

    arrived = daemon.send(request)

    as_text = isinstance(arrived, str)
    message = Decoder(CORE).decode(arrived.encode() if as_text else arrived, as_text)
    assert message.payload["enable_diagnostics"] is True
    log = daemon.play(response).export()
    assert log["capture"]["epochs"][0]["diagnostics_forced"] is True
    assert log["agents"][0]["diagnostics"] is True


def test_what_reaches_the_server_passes_its_verifier(rig, game, later_talk, tmp_path):
    verify = build_verifier(tmp_path / "verifier", LATER_ROOT, *LATER)
    daemon = rig("tcp", "--diagnostics", "--project", game)
    arrived = relay(daemon, later_talk)
    assert all(verify(arrived))
    changed = [new != old for new, (_, old) in zip(arrived, later_talk, strict=True)]
    assert changed == [name == "CreateAgentRequest" for _, name, _ in LATER_TALK]
    assert_rendered_in_full(daemon.export())


def test_a_request_that_cannot_be_forced_goes_unchanged_with_a_warning(rig):
    room = MAX_FRAME - len(binary(create(2, 7, default_model_name="")[0]))
    huge = create(2, 7, default_model_name="x" * (room - 8))[0]
    daemon = rig("tcp", "--diagnostics").play(session())
    assert daemon.send(huge) == binary(huge)
    daemon.play("hangup", session(protocol_version=30))
    assert daemon.send(create(2, 7)[0]) == binary(create(2, 7)[0])

    assert "unchanged: with diagnostics it would pass the limit" in daemon.log()
    assert "unchanged: the server speaks protocol 30" in daemon.log()
    assert not any("diagnostics_forced" in row for row in daemon.export()["capture"]["epochs"])


def test_a_launched_servers_exit_is_recorded_and_its_children_end_with_the_daemon(rig, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    server = Path(tests.support.__file__).with_name("stubborn_server.py")
    command = f'"{sys.executable}" "{server}" {port} "{tmp_path}"'
    daemon = rig("tcp", "--upstream", f"tcp://127.0.0.1:{port}", "--launch", command)
    child = ("127.0.0.1", int((tmp_path / "child").read_text("utf-8")))

    (tmp_path / "quit").touch()
    eventually(lambda: daemon.status()["warnings"])
    daemon.stop()

    (event,) = payloads(daemon.export(), "LogConnectionState")
    assert event == {"state": "dropped", "reason": "the launched server exited with code 5"}
    with socket.socket() as probe:
        assert probe.connect_ex(child)


def test_a_launch_that_fails_ends_the_daemon_with_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        upstream = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    addresses = (
        "--listen",
        "tcp://127.0.0.1:0",
        "--upstream",
        upstream,
        "--control",
        "127.0.0.1:0",
    )
    command = f'"{sys.executable}" -c "raise SystemExit(4)"'
    run = cli("run", *addresses, "--journal", tmp_path / "j.db", "--launch", command, expect=2)
    assert "exited with code 4 (Tryll's code for bad arguments)" in run.stderr.splitlines()[-1]
