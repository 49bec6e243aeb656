"""The sender's process.

In come a line of settings and, once the last turn has closed, an empty line. The end of the input
ends the process at once. Out goes a line of JSON for each change of problem.
"""

import os
import threading
import traceback
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from tryll_capture.otlp.target import load_target
from tryll_capture.settings import Settings
from tryll_capture.system.children import take_stdin, yield_to_the_game
from tryll_protocol.errors import TryllError


def _report(problem: str) -> None:
    with suppress(OSError):
        os.write(1, msgspec.json.encode(problem) + b"\n")


def _listen(orders: BinaryIO, finishing: threading.Event) -> None:
    with suppress(OSError):
        while orders.readline():
            finishing.set()
    os._exit(1)


def _send() -> bool:
    yield_to_the_game()

    from tryll_capture.otlp.client import Client
    from tryll_capture.otlp.follower import Follower

    orders = os.fdopen(take_stdin(), "rb")
    settings = msgspec.json.decode(orders.readline(), type=Settings)
    target = load_target(settings.otlp)
    with closing(Client(target)) as client:
        follower = Follower(settings, target, client, _report)
        threading.Thread(target=_listen, args=(orders, follower.finishing), daemon=True).start()
        return follower.run()


try:
    os._exit(0 if _send() else 1)  # An orderly exit would wait for the listener's file.
except TryllError as error:
    _report(str(error))
except Exception as error:  # Its own text may quote a conversation.
    place = traceback.extract_tb(error.__traceback__)[-1]
    _report(f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}")
os._exit(1)
