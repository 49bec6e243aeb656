from contextlib import ExitStack

import httpx
import pytest
from anyio.from_thread import start_blocking_portal

from tryll_capture.replay import playback
from tryll_capture.replay.model_server import ModelReplay
from tryll_capture.replay.recorded_answers import RecordedAnswers
from tryll_capture.replay.spill import spilling
from tryll_capture.system.address import Endpoint
from tryll_protocol.resending.matching import Matching


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(playback, "GRACE_S", 0.05)


@pytest.fixture
def replay_of(tmp_path):
    """Serves a `Play`, or its turns. Gives a client, which also has the `url` and `remarks`."""
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())

        def start(recorded, speed=0, **matching):
            turns = recorded if isinstance(recorded, list) else recorded.turns(tmp_path)
            spill, remarks = stack.enter_context(spilling(None)), []
            answers = RecordedAnswers(turns, spill, Matching(**matching))
            replay = portal.call(lambda: ModelReplay(answers, remarks.append, speed=speed))
            listening = replay.listen(Endpoint.parse("http://127.0.0.1:0"), ())
            url = str(stack.enter_context(portal.wrap_async_context_manager(listening))).rstrip("/")
            client = stack.enter_context(httpx.Client(base_url=url, trust_env=False, verify=False))
            client.url, client.remarks = url, remarks
            return client

        yield start
