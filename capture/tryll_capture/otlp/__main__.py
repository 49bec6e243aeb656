"""The sender's process.

In come the settings and, once the last turn has closed, None. The end of the input ends the
process at once. Out goes each change of problem.
"""

import os
import threading
from contextlib import closing

from tryll_capture.otlp.client import CollectorClient
from tryll_capture.otlp.follower import Follower
from tryll_capture.otlp.target import load_target
from tryll_capture.settings import Settings
from tryll_capture.system.channel import Parent, serve_parent


def _listen(parent: Parent, finishing: threading.Event) -> None:
    for _ in parent.items(None):
        finishing.set()
    os._exit(1)


def _send(parent: Parent) -> int:
    settings: Settings = parent.receive(Settings)
    target = load_target(settings.otlp)
    with closing(CollectorClient(target)) as client:
        follower = Follower(settings, target, client, parent.send)
        threading.Thread(target=_listen, args=(parent, follower.finishing), daemon=True).start()
        return 0 if follower.run() else 1


serve_parent(_send)
