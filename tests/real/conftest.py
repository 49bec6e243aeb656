import pytest

from tests.real import servers
from tests.support.rig import Rig


@pytest.fixture(scope="session")
def ollama_url(tmp_path_factory):
    """Real Ollama, serving `servers.MODEL_NAME`. Without it or the model, the test is skipped."""
    with servers.ollama(tmp_path_factory.mktemp("ollama")) as url:
        yield url


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    with servers.llama_server(tmp_path_factory.mktemp("llama")) as url:
        yield url


@pytest.fixture
def http_relay(tmp_path):
    """`http_relay(url)` starts a daemon in front of a server. The game's URL is its `listen`."""
    rigs = []

    def start(upstream, *flags):
        rigs.append(Rig(tmp_path / f"relay {len(rigs)}", "tcp", *flags))
        rigs[-1].game_scheme, rigs[-1].upstream = upstream.partition(":")[0], upstream
        return rigs[-1].start()

    yield start
    for rig in rigs:
        rig.close()
