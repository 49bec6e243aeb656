"""Several servers behind one port, redirects, and requests that come after a close."""

import pytest

from tests.capture.relay.taps.test_http import OK, STREAM, asked, error_in, post, stream_of
from tests.support.relaying import relaying
from tryll_capture.journal.write.records import HttpBytes, HttpClosed

pytestmark = pytest.mark.anyio

ROUTES = {"chat": "http://{}", "voice": "http://me:secret@{}/tts?key=k"}


def upstreams(relay):
    return [record.upstream for record in relay.records(HttpBytes) if record.starts_request]


async def answered(game, server, answer=OK):
    head = await server.head()
    await server.expect(b"{}")
    server.send(answer)
    await game.expect(answer)
    return head.split()[1].decode()


async def test_one_connection_goes_back_and_forth_and_dials_each_server_once():
    async with relaying("http", "http://{}", routes=ROUTES) as relay:
        game, servers, seen = await relay.dial(), {}, []
        paths = ["/to/chat/as/Mira/v1", "/as/Mira/to/VOICE/say", "/plain"]
        for path in paths * 2:
            game.send(post(path))
            servers[path] = servers.get(path) or await relay.accept()
            seen.append(await answered(game, servers[path]))
        assert seen == ["/v1", "/tts/say?key=k", "/plain"] * 2
        chat, voice = (server.authority for server in relay.routes.values())
        expected = [f"http://{chat}", f"http://{voice}/tts", str(relay.intake.upstream)]
        assert upstreams(relay) == expected * 2
        assert stream_of(relay, "in") == OK * 6
        await game.close()
        for server in reversed(servers.values()):
            assert await server.rest() == b""
            await server.close()
        await relay.idle()
        assert [closed.by for closed in relay.records(HttpClosed)] == ["game"]


async def test_pipelined_requests_to_two_servers_are_answered_in_order():
    async with relaying("http", None, routes=ROUTES) as relay:
        game = await relay.dial()
        game.send(post("/to/chat/1") + post("/to/voice/2") + post("/to/chat/3") + post("/to/no/4"))
        chat = await relay.accept()
        await answered(game, chat, STREAM + b"1\r\na\r\n")
        assert relay.accepted.empty()
        chat.send(b"0\r\n\r\n")
        await game.expect(b"0\r\n\r\n")
        assert await answered(game, await relay.accept()) == "/tts/2?key=k"
        assert await answered(game, chat) == "/3"
        assert error_in(await game.rest())[0] == b"404"


async def test_the_answer_to_a_head_request_ends_with_its_head():
    async with relaying("http", None, routes=ROUTES) as relay:
        game = await relay.dial()
        game.send(post("/to/chat/").replace(b"POST", b"HEAD"))
        await answered(game, await relay.accept(), OK.removesuffix(b"{}"))
        game.send(post("/to/voice/say"))
        assert await answered(game, await relay.accept()) == "/tts/say?key=k"


async def test_a_server_that_closes_while_another_is_in_use_is_dialled_again():
    async with relaying("http", None, routes=ROUTES) as relay:
        game = await relay.dial()
        game.send(post("/to/chat/1"))
        chat = await relay.accept()
        await answered(game, chat)
        game.send(post("/to/voice/2"))
        voice = await relay.accept()
        await chat.close()
        await answered(game, voice)
        game.send(post("/to/chat/3"))
        assert await answered(game, await relay.accept()) == "/3"


@pytest.mark.parametrize("path", ["/to/nobody/v1", "/as/Mira/to/nobody", "/to/", "/v1"])
async def test_an_unknown_name_gets_the_known_ones_and_dials_nobody(path):
    async with relaying("http", None, routes=ROUTES) as relay:
        game = await relay.dial()
        game.send(post(path))
        status, message = error_in(await game.rest())
        assert status == b"404"
        assert message.endswith("the routes are /to/chat, /to/voice")
        assert relay.accepted.empty()
        assert relay.records() == []
        assert "nobody" not in relay.intake.warnings[0]


async def test_a_route_that_is_down_stays_a_warning_while_another_answers():
    async with relaying("http", None, routes=ROUTES) as relay:
        relay.server.close()
        game, other = await relay.dial(), await relay.dial()
        game.send(post("/to/voice/say"))
        assert error_in(await game.rest())[0] == b"502"
        other.send(post("/to/chat/v1"))
        await answered(other, await relay.accept())
        assert list(relay.intake.unreachable) == [relay.routes["voice"]]


@pytest.mark.parametrize(
    ("location", "followed"),
    [
        ("/tts/say?v=2&key=k", "/to/voice/as/Zo%C3%AB/say?v=2"),
        ("http://{}/tts/say", "http://127.0.0.1/to/voice/as/Zo%C3%AB/say"),
        ("/login", "http://{}/login"),
        ("../say", "../say"),
        ("https://cdn.example/tts/a.wav?b=1", "https://cdn.example/tts/a.wav?b=1"),
        ("http://[oops/", "http://[oops/"),
    ],
)
async def test_a_redirect_keeps_the_names(location, followed):
    moved = "HTTP/1.1 307 Moved\r\nlocation: {}\r\nContent-Length: 0\r\n\r\n"
    async with relaying("http", None, routes=ROUTES) as relay:
        game, host = await relay.dial(), relay.routes["voice"].authority
        game.send(post("/to/voice/as/Zo%C3%AB/say/"))
        (await relay.accept()).send(moved.format(location.format(host)).encode())
        assert (await game.head()).decode() == moved.format(followed.format(host))


async def test_a_request_after_the_servers_close_is_recorded_as_one_that_it_ended():
    async with relaying("http", "http://{}") as relay:
        game, server = await asked(relay)
        server.send(OK)
        await server.close()
        assert await game.rest() == OK
        late = post(body="x" * 300_000)
        game.send(late)
        await game.close()
        await relay.idle()
        assert stream_of(relay, "out", connection=2) == late
        closes = [(closed.connection, closed.by) for closed in relay.records(HttpClosed)]
        assert closes == [(1, "server"), (2, "server")]


async def test_a_cancelled_answer_past_the_limit_reports_all_that_was_left_out(monkeypatch):
    monkeypatch.setattr("tryll_capture.relay.http_intake.MAX_BODY", 100)
    monkeypatch.setattr("tryll_capture.relay.backlog.Backlog.is_filling", True)
    async with relaying("http", "http://{}") as relay:
        game, server = await asked(relay)
        for piece in (STREAM, b"x" * 200, b"y" * 300, b"z" * 400):
            server.send(piece)
            await game.expect(piece)
        await game.close()
        await server.rest()
        await server.close()
        await relay.idle()
        answer = [(r.offset, r.skipped) for r in relay.records(HttpBytes) if r.dir == "in"]
        assert answer == [(0, 0), (len(STREAM), 200), (len(STREAM) + 200, 700)]
