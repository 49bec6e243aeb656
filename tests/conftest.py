import os
import re
import sys
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from tests.support.rig import Rig

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

STARTS_A_PROCESS = re.compile(
    r"subprocess|multiprocessing|start_child|tests\.support\W.*\b(command|rig|flatc|viewing)\b"
)


def pytest_itemcollected(item):
    """`-m quick` chooses the tests of the two packages that are not `slow` and start no process."""
    folder = item.path.relative_to(item.config.rootpath / "tests").parts[0]
    if folder not in ("protocol", "capture") or item.get_closest_marker("slow"):
        return
    if "rig" not in item.fixturenames and not _starts_a_process(item.path):
        item.add_marker("quick")


@cache
def _starts_a_process(module):
    return bool(STARTS_A_PROCESS.search(module.read_text("utf-8")))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _unskipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _unskipped((yield))


def _unskipped(report):
    """CI installs every program that a test needs, so there a skip means that something broke."""
    if report.skipped and os.environ.get("CI") and sys.platform == "linux":
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip: {report.longrepr[-1]}"
    return report


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    """No test sees the developer's settings, or touches their journal, cache or model server."""
    for name in [name for name in os.environ if name.startswith("TRYLL_CAPTURE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TRYLL_MODEL_PORTS", "")
    home = tmp_path_factory.getbasetemp()
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(home / "local"))


@pytest.fixture
def rig(tmp_path):
    """`rig("ws-json", "--max-turns", 2)` starts a daemon, which ends with the test."""
    rigs = []

    def start(transport="tcp", *flags, **options):
        folder = tmp_path / f"rig {len(rigs)} é"
        rigs.append(Rig(folder, transport, *flags, **options))
        return rigs[-1].start()

    yield start
    for started in rigs:
        started.close()
