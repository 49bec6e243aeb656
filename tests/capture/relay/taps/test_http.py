"""What a game and a model server see of each other through the relay, and what it hands on."""

import json
import sys
import time

import pytest

from tests.support.relaying import relaying
from tryll_capture.journal.write.records import HttpBytes, HttpClosed, Opened

pytestmark = pytest.mark.anyio

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
STREAM = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def post(target="/v1/chat/completions", *headers, host="127.0.0.1", body="{}"):
    lines = [f"POST {target} HTTP/1.1", f"Host: {host}", *headers, f"Content-Length: {len(body)}"]
    return "\r\n".join([*lines, "", body]).encode()


def stream_of(relay, dir, connection=1):
    stream = b""
    for record in relay.records(HttpBytes):
        if (record.connection, record.dir) == (connection, dir):
            assert record.offset == len(stream)
            stream += record.data
    return stream


async def asked(relay):
    """The two ends of a connection on which one request has crossed."""
    game = await relay.dial()
    game.send(post())
    server = await relay.accept()
    await server.expect(post(host=relay.intake.upstream.authority))
    return game, server


def error_in(answer):
    head, _, body = answer.rpartition(b"\r\n\r\n")
    return head.split()[1], json.loads(body)["error"]["message"]


async def test_a_request_changes_only_in_its_host_its_prefix_and_our_own_names():
    kept = ("authorization:  Bearer k", "Accept-Encoding: br")
    ours = ("X-Tryll-Character: Mira", "x-tryll-TAGS: a=1")
    sent = post("/as/Zo%C3%AB/v1/chat?key=k", kept[0], *ours, kept[1])
    async with relaying("http", "http://{}/openai/") as relay:
        game, host = await relay.dial(), relay.intake.upstream.authority
        game.send(sent * 2)
        server = await relay.accept()
        await server.expect(post("/openai/v1/chat?key=k", *kept, host=host) * 2)
        server.send(OK * 2)
        await game.expect(OK * 2)
        assert (stream_of(relay, "out"), stream_of(relay, "in")) == (sent * 2, OK * 2)
        starts = [record.offset for record in relay.records(HttpBytes) if record.starts_request]
        assert starts == [0, len(sent)]


async def test_a_login_and_a_query_in_the_upstream_are_added():
    async with relaying("http", "http://me:pw@{}?key=k") as relay:
        (await relay.dial()).send(post("/a?b"))
        head = await (await relay.accept()).head()
        assert head.startswith(b"POST /a?b&key=k HTTP/1.1")
        assert b"\r\nAuthorization: Basic bWU6cHc=\r\n" in head


async def test_each_piece_passes_before_the_next_is_sent():
    head = (
        "POST /a HTTP/1.1\r\nHost: {}\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    async with relaying("http", "http://{}") as relay:
        game = await relay.dial()
        game.send(head.format("localhost").encode())
        server = await relay.accept()
        await server.expect(head.format(relay.intake.upstream.authority).encode())
        down, up = (server, game), (game, server)
        for (sender, receiver), piece in [
            (down, b"HTTP/1.1 100 Continue\r\n\r\n"),
            *((up, piece) for piece in (b"2\r\n{", b"}\r\n", b"0\r\n\r\n")),
            *((down, piece) for piece in (STREAM[:9], STREAM[9:], b"5\r\nda", b"ta:\r\n0\r\n\r\n")),
        ]:
            sender.send(piece)
            await receiver.expect(piece)


async def test_an_upgraded_connection_passes_untouched():
    async with relaying("http", "http://{}") as relay:
        game = await relay.dial()
        game.send(
            post("/as/Mira/v1/realtime", "Connection: Upgrade", "Upgrade: websocket", body="")
        )
        server = await relay.accept()
        assert (await server.head()).startswith(b"POST /v1/realtime ")
        for piece in (b"\x82\xfe", post("/as/x/", host="elsewhere.invalid")):
            game.send(piece)
            await server.expect(piece)


async def test_what_is_not_http_passes_and_the_next_request_is_addressed():
    async with relaying("http", "http://{}") as relay:
        game = await relay.dial()
        game.send(b"\0 not HTTP")
        server = await relay.accept()
        await server.expect(b"\0 not HTTP")
        game.send(post())
        await server.expect(post(host=relay.intake.upstream.authority))


async def test_when_the_game_hangs_up_so_do_we():
    async with relaying("http", "http://{}") as relay:
        game, server = await asked(relay)
        server.send(STREAM)
        await game.expect(STREAM)
        await game.close()
        assert await server.rest() == b""
        if sys.platform != "win32":  # where the refusal of these bytes may show too late
            server.send(b"0\r\n\r\n")
        await server.close()
        await relay.idle()
        assert [record.by for record in relay.records(HttpClosed)] == ["game"]
        assert stream_of(relay, "in") == STREAM


async def test_a_game_is_idle_only_a_while_after_its_last_connection(monkeypatch):
    monkeypatch.setattr("tryll_capture.relay.taps.relay.HTTP_QUIET_S", 0.3)
    async with relaying("http", "http://{}") as relay:
        game, server = await asked(relay)
        before_the_close = time.monotonic()
        await game.close()
        await server.close()
        await relay.intake.idle()
        assert time.monotonic() >= before_the_close + 0.3


async def test_a_body_past_the_limit_is_forwarded_and_does_not_fill_the_queue(monkeypatch):
    monkeypatch.setattr("tryll_capture.relay.http_intake.MAX_BODY", 1000)
    body = "x" * 2**21
    async with relaying("http", "http://{}") as relay:
        monkeypatch.setattr(relay.intake.backlog, "_capacity", 2**20)
        game, server = await asked(relay)
        host = relay.intake.upstream.authority
        game.send(post(body=body))
        await server.expect(post(body=body, host=host))
        server.send(STREAM + body.encode())
        await game.expect(STREAM + body.encode())
        game.send(post())
        await server.expect(post(host=host))
        records = relay.records(HttpBytes)
        sent = sum(len(r.data) + r.skipped for r in records if r.dir == "out")
        assert sent == len(post() * 2 + post(body=body))
        assert [record.dir for record in records if record.skipped] == ["out", "in", "in"]
        assert (records[-1].data, relay.intake.backlog.missed) == (b"{}", 0)


async def test_a_game_that_only_half_closes_gets_its_answer():
    async with relaying("http", "http://{}") as relay:
        game, server = await asked(relay)
        game.writer.write_eof()
        assert await server.rest() == b""
        server.send(OK)
        await server.close()
        assert (await game.rest(), stream_of(relay, "in")) == (OK, OK)


async def test_connections_share_an_epoch_and_a_new_upstream_takes_only_new_ones():
    async with relaying("http", "http://{}") as relay:
        game, server = await asked(relay)
        old = relay.intake.upstream.authority
        await relay.serve("http://{}")
        await asked(relay)
        game.send(post())
        await server.expect(post(host=old))
        await server.close()
        assert await game.rest() == b""
        await game.close()
        assert len(relay.records(Opened)) == 1
        assert {(r.epoch, r.connection) for r in relay.records(HttpBytes)} == {(1, 1), (1, 2)}


@pytest.mark.parametrize("expects", [(), ("Expect: 100-continue",)])
async def test_a_server_that_is_down_gives_a_502_and_the_whole_request_is_recorded(expects):
    request = post("/v1/chat?key=Swordfish", *expects, body="x" * 300_000)
    async with relaying("http", "http://me:Swordfish@{}") as relay:
        relay.server.close()
        game = await relay.dial()
        game.send(request[:200])
        if expects:
            assert await game.head() == b"HTTP/1.1 100 Continue\r\n\r\n"
        game.send(request[200:])
        answer = await game.rest()
        status, message = error_in(answer)
        assert (status, "connection refused" in message) == (b"502", True)
        assert "Swordfish" not in message + str(relay.intake.unreachable)
        assert stream_of(relay, "out") == request
        assert stream_of(relay, "in").endswith(answer)
        assert [record.by for record in relay.records(HttpClosed)] == ["relay"]


async def test_foreign_hosts_pages_and_proxy_requests_reach_neither_server_nor_journal():
    refused = [
        (post(host="rebound.invalid:9100"), "its Host"),
        (post(host="127.0.0.1.rebound.invalid"), "its Host"),
        (post("/a", "Host: rebound.invalid"), "its Host"),
        (post(host="rebound.invalid").replace(b"POST", b"BREW"), "its Host"),
        (post("/a", "Origin: http://page.invalid", body="x" * 300_000), "web page"),
        (post("/a", "Origin: null"), "web page"),
        (post("/a", "Origin: http://localhost:1"), "web page"),
        (post("http://127.0.0.1:1/a"), "no proxy"),
        (b"CONNECT 127.0.0.1:1 HTTP/1.1\r\nHost: 127.0.0.1:1\r\n\r\n", "no proxy"),
    ]
    async with relaying("http", "http://{}") as relay:
        for request, cause in refused:
            game = await relay.dial()
            game.send(request)
            status, message = error_in(await game.rest())
            assert (status, cause in message) == (b"403", True)
        assert (relay.accepted.empty(), relay.records()) == (True, [])
        assert len(relay.intake.warnings) == 3


async def test_every_request_of_a_connection_is_judged():
    async with relaying("http", "http://{}") as relay:
        game, server = await asked(relay)
        game.send(post("/a", "Origin: http://page.invalid"))
        assert error_in(await game.rest())[0] == b"403"
        await game.close()
        assert await server.rest() == b""


async def test_our_own_names_and_allowed_pages_are_admitted():
    async with relaying("http", "http://{}", allowed_origins=["http://game.invalid:8080"]) as relay:
        for request in [
            post(host="LOCALHOST:9100"),
            post(host="[::1]:9100"),
            post(host="192.168.1.20:9100"),
            post("/v1/", "Origin: http://127.0.0.1"),
            post("/v1/", "Origin: http://game.invalid:8080", host="game.invalid:9100"),
            post(f"{relay.listen}/v1/"),
        ]:
            (await relay.dial()).send(request)
            assert (await (await relay.accept()).head()).startswith(b"POST /v1/")
