"""`view`, the routes and the reading child, with real sockets and processes."""

import hmac
import http.client
import json
import socket
from contextlib import closing
from urllib.parse import urlsplit

import anyio
import psutil
import pytest

from tests.support.command import cli, eventually
from tests.support.journals import exported, write_journal
from tests.support.talk import opening, turn
from tests.support.viewing import viewing
from tryll_capture.settings import Settings
from tryll_capture.viewer.server import dropped
from tryll_capture.viewer.server.query_process import QueryProcess, WorkerSetup

NEWS = b'{"ask": "news"}'


def request(url, method, path, body=None):
    parts = urlsplit(url)
    headers = {"Authorization": f"Bearer {parts.fragment.removeprefix('token=')}"}
    with closing(http.client.HTTPConnection(parts.netloc, timeout=30)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers


def readers(pid=None):
    def reads(process):
        try:
            return "tryll_capture.viewer.server.worker" in process.cmdline()
        except psutil.Error:
            return False

    return list(filter(reads, psutil.Process(pid).children(recursive=True)))


def test_the_daemon_serves_data_only_for_the_token_and_survives_its_reader(rig):
    game = rig().play(opening(), turn(3, 7, "Aye"))
    url = game.cli("view", "--no-browser").stdout.strip()
    assert url == f"{game.presence.control}/#token={game.presence.token}"
    status, page, headers = request(game.presence.control, "GET", "/")
    assert (status, b"Aye" in page) == (200, False)
    assert "default-src 'none'; script-src 'nonce-" in headers["Content-Security-Policy"]
    for method, path in (("POST", "query"), ("POST", "files"), ("GET", "key")):
        assert request(game.presence.control, method, f"/v1/view/{path}", NEWS)[0] == 401
    assert readers(game.process.pid) == []

    assert request(url, "POST", "/v1/view/query", NEWS)[0] == 200
    for reader in readers(game.process.pid):
        reader.kill()
    assert b"Aye" in request(url, "POST", "/v1/view/query", b'{"ask": "page"}')[1]


def test_the_token_is_renewed_only_for_one_who_has_the_key(rig):
    game = rig()

    def signed(key, host=None):
        challenge = json.loads(game.request("GET", "/renewal")[1])["challenge"]
        host = host or urlsplit(game.presence.control).netloc
        return hmac.digest(key.encode(), f"{challenge} {host}".encode(), "sha256")

    def renew(signature):
        return request(game.presence.control, "POST", "/renewal", signature)[:2]

    assert renew(signed(""))[0] == 403
    key = json.loads(game.request("GET", "/v1/view/key")[1])["key"]
    for_the_last_run = signed(key)
    game.stop()
    game.start("--control", game.presence.control)
    for wrong in (for_the_last_run, signed("0" * 64), signed(key, "127.0.0.1:1"), b""):
        assert renew(wrong)[0] == 403
    assert json.loads(renew(signed(key))[1]) == {"token": game.presence.token}


def test_a_tab_that_never_reads_holds_up_neither_the_game_nor_another_tab(rig):
    game = rig().play(opening(), [turn(n, 7, "a" * 500_000) for n in range(3, 23)])
    game.command("flush")
    address, body = urlsplit(game.presence.control), '{"ask": "page"}'
    with socket.create_connection((address.hostname, address.port)) as stalled:
        head = f"Host: {address.netloc}\r\nAuthorization: Bearer {game.presence.token}"
        asked = (
            f"POST /v1/view/query HTTP/1.1\r\n{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        )
        stalled.sendall(asked.encode())
        assert stalled.recv(12) == b"HTTP/1.1 200"
        game.play(turn(30, 7, "Still here")).command("flush")
        assert b"Still here" in game.request("POST", "/v1/view/query", body)[1]
        assert game.command("clear")["warnings"] == []  # no snapshot is held
        game.stop()


def test_a_journal_with_no_daemon_takes_commands_and_a_file_does_not(tmp_path):
    journal = write_journal(tmp_path / "journal.db", [opening(), turn(3, 7, "Aye")])
    with viewing("--journal", journal) as url:
        assert request(url, "POST", "/v1/mark", b'{"text": "from the page"}')[0] == 200
        assert b"from the page" in request(url, "POST", "/v1/view/query", b'{"ask": "page"}')[1]
    (file := tmp_path / "log é.json").write_bytes(exported(journal))
    with viewing(file, "--journal", journal) as url:
        status, body, _ = request(url, "POST", "/v1/clear")
        assert (status, b"read-only" in body) == (400, True)
        assert b"Aye" in request(url, "GET", "/v1/export?format=html")[1]


def test_only_a_few_dropped_files_are_kept_and_none_afterwards(tmp_path):
    journal = write_journal(tmp_path / "journal.db", [opening(), turn(3, 7, "Aye")])
    log, temp = exported(journal), tmp_path / "journal.db.tmp"
    with viewing("--journal", journal) as url:
        status, body, _ = request(url, "POST", "/v1/view/files?name=cut.json", log[:-50])
        assert (status, json.loads(body)["error"].startswith("cut.json")) == (400, True)
        answers = [
            request(url, "POST", "/v1/view/files", log) for _ in range(dropped.MAX_FILES + 1)
        ]
        oldest, *_, newest = (json.loads(body)["id"] for _, body, _ in answers)
        assert request(url, "POST", f"/v1/view/files/{oldest}/query", NEWS)[0] == 410
        assert request(url, "POST", f"/v1/view/files/{newest}/query", NEWS)[0] == 200
        eventually(lambda: len(list(temp.glob("*.tmp"))) == dropped.MAX_FILES)
    eventually(lambda: not any(temp.glob("*.tmp")))


@pytest.mark.parametrize(
    "arguments", [("missing.json",), ("notes.txt",), ("--journal", "notes.txt")]
)
def test_what_cannot_be_read_gets_one_line(tmp_path, arguments):
    (tmp_path / "notes.txt").write_text("no log", "utf-8")
    result = cli("view", "--no-browser", *arguments, cwd=tmp_path, expect=2)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert arguments[-1] in result.stderr


@pytest.mark.anyio
async def test_the_reader_ends_when_idle_and_starts_again(tmp_path):
    reader = QueryProcess(WorkerSetup(Settings(journal=str(tmp_path / "journal.db"))), idle_s=0.2)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(reader.run)
        for _ in range(2):
            assert (await reader.ask(NEWS)).status == 200
            assert readers()
            await anyio.to_thread.run_sync(eventually, lambda: not readers())
        tasks.cancel_scope.cancel()
