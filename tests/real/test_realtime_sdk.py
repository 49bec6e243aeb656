"""OpenAI's own Realtime client, through both kinds of relay. The server is scripted."""

import json
import threading

import openai
import pytest
from websockets.sync.server import serve

from tests.real.clients import KEY
from tests.support.model_talk import read_turns


def answer(connection):
    def send(type, **fields):
        connection.send(json.dumps({"type": type, "event_id": "e"} | fields))

    send("session.created", session={"type": "realtime", "client_secret": {"value": KEY}})
    for message in connection:
        if json.loads(message)["type"] == "response.create":
            send("response.created", response={"id": "r"})
            send("response.output_text.delta", response_id="r", delta="At noon.")
            send("response.done", response={"id": "r", "status": "completed"})


@pytest.mark.parametrize("scheme", ["http", "ws"])
def test_a_typed_turn(http_relay, scheme):
    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        relay = http_relay(f"{scheme}://127.0.0.1:{server.socket.getsockname()[1]}")
        url = relay.listen.replace("http", "ws") + "/as/Odile/v1"
        client = openai.OpenAI(api_key=KEY, websocket_base_url=url)
        with client, client.realtime.connect(model="voice") as session:
            said = [{"type": "input_text", "text": "When do we sail?"}]
            session.conversation.item.create(
                item={"type": "message", "role": "user", "content": said}
            )
            session.response.create()
            seen = next(event.delta for event in session if event.type.endswith(".delta"))
            next(event for event in session if event.type == "response.done")
        ((turn, _),) = read_turns(relay.journal)
    assert (turn.label, turn.input, turn.answer) == ("Odile", "When do we sail?", seen)
    assert turn.is_successful
    assert KEY not in json.dumps(relay.export()) + relay.log()
