"""The simulated server in a thread, for a test whose own code does not await."""

from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal

from tryll_capture.demo.server import simulated_server


@contextmanager
def simulating(url="tcp://127.0.0.1:0", **options):
    """Gives the server's URL."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(simulated_server(url, **options)) as endpoint,
    ):
        yield str(endpoint)
