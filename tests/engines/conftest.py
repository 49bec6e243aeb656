import os

import pytest
from filelock import FileLock

from tests.support.engines import build_game


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The folder of the compiled C#, which xdist's workers share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "csharp"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "Game.dll").exists():
            build_game(folder)
    return folder
