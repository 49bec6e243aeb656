import base64
import os
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest

from tests.support import scenes
from tests.support.command import cli, eventually
from tests.support.journals import exported, opened, write_journal
from tests.support.receiver import Receiver, Reply, partly, refusal
from tests.support.talk import ask, done, opening, turn
from tryll_capture.control.client import send as command
from tryll_capture.export.job import ExportJob
from tryll_capture.journal.read.selection import Selection
from tryll_capture.journal.read.snapshot import Erased
from tryll_capture.journal.write import records
from tryll_capture.otlp import client
from tryll_capture.otlp.once import send_once
from tryll_capture.settings import Settings
from tryll_protocol.errors import TryllError
from tryll_protocol.redaction.redactor import Redactor

KEY = "sk-proj-4fT9xQ2mB7vL1cR8nW3zK6dY"


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_BACKOFF_S", 0.001)


@pytest.fixture
def journal(tmp_path):
    steps = [scenes.shop(), scenes.sale(3), scenes.chat(5, f"Use {KEY}", "Noted, wanderer.")]
    return write_journal(tmp_path / "journal.db", steps)


def send(path, url, redactor=None, **filters):
    with opened(path) as source:
        job = ExportJob(source, Selection(**filters), redactor=redactor)
        return send_once(job, Settings(otlp=url))


def test_the_command_sends_an_export_and_writes_no_file(journal, receiver, tmp_path):
    file = tmp_path / "log.json"
    file.write_bytes(exported(journal))
    result = cli("export", file, "--otlp", receiver.url, cwd=tmp_path)
    assert "Sent 2 turns as 11 spans to http://127.0.0.1:" in result.stderr
    assert list(tmp_path.glob("*.json")) == [file]
    root = receiver.roots[0]
    assert root.resource["openinference.project.name"] == "Harbour"
    assert root.resource["host.name"] == root.attributes["host.name"] == socket.gethostname()
    assert root.span.end_time_unix_nano - root.span.start_time_unix_nano == 500_000_000


def test_a_resend_is_the_same_bytes_and_filters_choose_the_turns(journal, receiver):
    for filters in ({}, {}, {"last": 1}):
        send(journal, receiver.url, **filters)
    assert receiver.requests[0].body == receiver.requests[1].body
    assert receiver.turns == ["1:7:3", "1:7:5"] * 2 + ["1:7:5"]
    assert len({root.span.trace_id for root in receiver.roots}) == 2


def test_redaction_applies_and_keeps_the_ids(journal, receiver):
    for redactor in (None, Redactor(), Redactor(all_text=True)):
        send(journal, receiver.url, redactor)
    words = [KEY, "wanderer", "Barnaby", "Hemp", "5 gold", "Harbour"]
    found = [[word for word in words if word.encode() in each.body] for each in receiver.requests]
    assert found == [words, words[1:], []]
    assert len({each.span.span_id for each in receiver.spans}) == 11


def test_extreme_values_are_sent(tmp_path, receiver):
    node = scenes.node("Generate", "", seconds=1e300, parameters={"seed": 2**64 - 1, "top_k": "x"})
    steps = [ask(3, 2**64 - 1, "\0🙂"), done(3, 2**64 - 1, scenes.report(node, 7, duration_s=-1))]
    send(write_journal(tmp_path / "j.db", steps), receiver.url)
    assert receiver.roots[0].attributes["input.value"] == "\0🙂"
    assert receiver.spans[-1].attributes["gen_ai.request.seed"] == str(2**64 - 1)


def test_many_turns_go_in_batches_which_are_halved_if_too_large(tmp_path, receiver):
    journal = write_journal(tmp_path / "j.db", [opening(), [turn(n, 7, "A") for n in range(3, 73)]])
    send(journal, receiver.url)
    assert len(receiver.requests) == 2
    receiver.max_bytes = len(receiver.requests[0].body) // 3
    assert send(journal, receiver.url).startswith("Sent 70 turns")
    assert receiver.turns == [f"1:7:{n}" for n in range(3, 73)] * 2


@pytest.mark.parametrize("as_date", [False, True])
def test_it_retries_and_sits_out_retry_after(journal, receiver, as_date):
    wait = formatdate(time.time() + 2.5, usegmt=True) if as_date else "1"
    receiver.script += [Reply(429, {"Retry-After": wait}), Reply(503, {"Retry-After": "soon"})]
    send(journal, receiver.url)
    first, second, _ = receiver.requests
    assert second.at - first.at >= (0.3 if as_date else 1)
    assert receiver.turns == ["1:7:3", "1:7:5"]


@pytest.mark.parametrize(
    ("reply", "attempts", "complaint"),
    [
        (Reply(503), 5, "503 Service Unavailable; try again later .0 of 2 turns sent"),
        (Reply(429, {"Retry-After": "900"}), 1, "try again in 900 s"),
        (Reply(400), 3, "400 Bad Request.*2 turns rejected"),
        (Reply(413), 3, "limit on the size.*2 turns rejected"),
        (Reply(401), 1, "OTEL_EXPORTER_OTLP_HEADERS"),
        (Reply(404), 1, "ends in /v1/traces"),
        (Reply(307, {"Location": "/elsewhere"}), 1, "final URL"),
        (Reply(200, {"Content-Type": "text/html"}, b"<html>"), 1, "web page"),
        (None, 5, "did not answer in 0.1 s"),
    ],
)
def test_a_failure_is_bounded_and_names_its_cure(
    journal, receiver, monkeypatch, reply, attempts, complaint
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "" if reply else "100")
    receiver.usual = reply
    with pytest.raises(TryllError, match=complaint):
        send(journal, receiver.url)
    assert eventually(lambda: len(receiver.requests) == attempts)


@pytest.mark.parametrize(
    "reply",
    [
        refusal(400, "no quota"),
        Reply(422, {"Content-Type": "application/json"}, b'{"code": 3, "message": "no quota"}'),
        Reply(500, {"Content-Type": "text/plain"}, b"no quota\n"),
    ],
)
def test_a_refused_turn_spares_the_rest_and_the_reason_is_shown(journal, receiver, reply):
    receiver.refusals[b"1:7:3"] = reply
    with pytest.raises(TryllError, match=r'turn 1:7:3: .*"no quota".*1 turn rejected, 1 sent'):
        send(journal, receiver.url)
    assert receiver.turns == ["1:7:5"]


def test_spans_follow_the_conventions_and_know_characters_and_tags(tmp_path, receiver):
    named = [records.Label("1:7", "Maren"), records.Tag({"build": "41"})]
    send(write_journal(tmp_path / "j.db", [scenes.shop(), named, scenes.sale(3)]), receiver.url)
    remote = {
        each.span.name.split()[0]
        for each in receiver.spans
        if each.span.kind == each.span.SPAN_KIND_CLIENT
    }
    assert remote == {"invoke_agent", "chat", "retrieval"}
    chats = [each.attributes for each in receiver.spans if each.span.name.startswith("chat")]
    assert [chat["gen_ai.response.finish_reasons"] for chat in chats] == [["tool_call"], ["stop"]]
    assert not any("gen_ai.system_instructions" in chat for chat in chats)
    assert receiver.roots[0].attributes["gen_ai.agent.name"] == "Maren"
    assert {each.attributes["tryll.tag.build"] for each in receiver.spans} == {"41"}


def test_a_dead_endpoint_is_named_without_its_credentials(journal):
    with Receiver() as gone:
        url = gone.url.replace("//", "//me:hunter2@") + "?key=hunter2"
    with pytest.raises(TryllError, match="cannot be reached") as failure:
        send(journal, url)
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    "reply",
    [
        partly(3, "too old"),
        Reply(
            headers={"Content-Type": "application/json"},
            body=b'{"partialSuccess": {"rejectedSpans": "3", "errorMessage": "too old"}}',
        ),
    ],
)
def test_a_partial_rejection_is_reported_and_not_retried(journal, receiver, reply):
    receiver.usual = reply
    assert send(journal, receiver.url).endswith('It rejected 3 of the spans. It said "too old".')
    assert len(receiver.requests) == 1


def test_what_is_cleared_during_a_wait_is_not_sent(journal, receiver):
    def clear():
        eventually(lambda: receiver.requests)
        command(journal, records.Clear())

    receiver.script.append(Reply(503, {"Retry-After": "2"}))
    clearing = threading.Thread(target=clear)
    clearing.start()
    with pytest.raises(Erased):
        send(journal, receiver.url)
    clearing.join()
    assert len(receiver.requests) == 1


def test_the_standard_variables_are_honoured(journal, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "general=1")
    monkeypatch.setenv(
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS", "Authorization=Basic%20YQ==, x = a%2Cb,"
    )
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "host.name=rig%207,build=412")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "nightly")
    send(journal, receiver.url)
    headers, root = receiver.requests[0].headers, receiver.roots[0]
    wanted = {"authorization": "Basic YQ==", "x": "a,b", "content-encoding": "gzip"}
    assert wanted.items() <= headers.items()
    assert "general" not in headers
    assert (root.resource["build"], root.resource["service.name"]) == ("412", "nightly")
    assert root.attributes["host.name"] == "rig 7"


def test_a_login_in_the_url_becomes_a_header_and_no_proxy_diverts_loopback(
    journal, receiver, monkeypatch
):
    with Receiver() as proxy:
        for name in ("HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1/traces"))
        send(journal, receiver.url.replace("//127.0.0.1", "//me:p%40ss@localhost") + "?a=b")
    (request,) = receiver.requests
    assert request.headers["authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert (request.path, proxy.requests) == ("/v1/traces?a=b", [])


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:4318",
        "grpc://127.0.0.1",
        "http://",
        "http://[::1",
        "http://127.0.0.1:99999/",
        "http://127.0.0.1/\n/x",
        "http://me:hunter2/x@127.0.0.1/",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(journal, url):
    with pytest.raises(TryllError, match="give the whole endpoint") as failure:
        send(journal, url)
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HEADERS", "Bearer hunter2"),
        ("HEADERS", "key=hunter2%0D%0Aother: 1"),
        ("TIMEOUT", "10s"),
        ("COMPRESSION", "zstd"),
        ("CERTIFICATE", "missing.pem"),
        ("CERTIFICATE", __file__),
        ("CLIENT_KEY", "missing.pem"),
    ],
    ids=range(7),
)
def test_a_bad_variable_is_named(journal, receiver, monkeypatch, name, value):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    with pytest.raises(TryllError, match=f"OTEL_EXPORTER_OTLP_{name}") as failure:
        send(journal, receiver.url.replace("http", "https"))
    assert "hunter2" not in str(failure.value)


def test_a_missing_extra_is_explained(journal, receiver, monkeypatch):
    monkeypatch.setitem(sys.modules, "httpx", None)
    with pytest.raises(TryllError, match=r"tryll-capture\[otlp\]"):
        send(journal, receiver.url)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_a_private_ca_and_a_client_certificate(journal, tmp_path, monkeypatch):
    pem, key, saved = (tmp_path / name for name in ("cert.pem", "key.pem", "my cé.pem"))
    recipe = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    making = ["openssl", *recipe.split(), "subjectAltName=IP:127.0.0.1", "-config", os.devnull]
    subprocess.run([*making, "-keyout", key, "-out", pem], check=True, capture_output=True)
    saved.write_text(pem.read_text("ascii"), "utf-16", newline="\r\n")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    tls.load_cert_chain(pem, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    with Receiver(tls=tls) as receiver:
        with pytest.raises(TryllError, match="untrusted certificate"):
            send(journal, receiver.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(saved))
        with pytest.raises(TryllError, match="0 of 2 turns sent"):
            send(journal, receiver.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", str(pem))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_CLIENT_KEY", str(key))
        send(journal, receiver.url)
        assert receiver.turns == ["1:7:3", "1:7:5"]
