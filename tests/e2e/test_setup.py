"""`setup` and `--launch auto`, in folders whose names a shell would misread."""

import json
import socket
from pathlib import Path

import pytest

from tests.support.command import cli
from tests.support.plugins import write
from tests.support.projects import UNREAL_SERVER, bare_unity, bare_unreal, files_in, install_server
from tryll_capture.daemon.launch import launched_server
from tryll_capture.project.editors import UNITY_SETTINGS, UNREAL_SECTION, UNREAL_SETTINGS
from tryll_capture.settings import Settings
from tryll_protocol.errors import TryllError

pytestmark = pytest.mark.anyio


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "App & Dätä"))
    return tmp_path.resolve() / "R&D %PATH% $HOME Café 港"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def launch(root, port):
    settings = Settings(launch="auto", project=str(root), upstream=f"tcp://127.0.0.1:{port}")
    return lambda: launched_server(settings, pytest.fail)


def flags_of(program):
    """What the stand-in was given, having checked that it ran in its own folder."""
    started = json.loads(program.with_name("started.json").read_text("utf-8"))
    assert Path(started["folder"]).samefile(program.parent)
    *pairs, last = started["arguments"]
    assert last == "--allow-absolute-save-paths"
    return dict(zip(pairs[::2], pairs[1::2], strict=True))


def test_setup_shows_each_change_and_asks(root):
    before = files_in(bare_unreal(root))
    shown = cli("setup", root, stdin="n\n", expect=1).stdout
    assert f"create {UNREAL_SETTINGS}\n  + [{UNREAL_SECTION}]\n  + bAutoLaunchServer=False" in shown
    assert files_in(root) == before

    assert "before you package" in cli("setup", root, stdin="y\n").stdout
    assert "give --yes" in cli("setup", root, "--undo", expect=2).stderr
    assert "  - bAutoLaunchServer=False" in cli("setup", root, "--undo", "--yes").stdout
    assert files_in(root) == before


def test_setup_of_unity_from_inside_the_project(root):
    before = files_in(bare_unity(root))
    inside = root / "ProjectSettings"
    assert "files of the package" in cli("setup", "--yes", cwd=inside).stdout
    assert "set up already" in cli("setup", cwd=inside).stdout
    cli("setup", "--undo", "--yes", cwd=inside)
    assert files_in(root) == before


def test_setup_says_what_it_looked_for(root):
    complaint = cli("setup", write(root, {"project.godot": ""}), expect=2).stderr
    assert all(sign in complaint for sign in ("ProjectVersion.txt", ".uproject", "run --connect"))


async def test_unreals_server_gets_the_flags_of_a_project_with_no_settings(root, port, launch):
    program = install_server(bare_unreal(root) / UNREAL_SERVER)
    async with launch():
        assert flags_of(program) == {
            "--port": str(port),
            "--mode": "client-dev",
            "--project-name": "Harbour",
            "--project-dir": str(root),
            "--storage-root": str(root / "TryllStorage"),
            "--llama-backend": "vulkan",
            "--telemetry-level": "basic",
        }


@pytest.mark.parametrize("engine", ["unity", "unreal"])
async def test_the_server_gets_the_projects_storage_saves_and_models(engine, root, port, launch):
    if engine == "unity":
        installed = root.parent / "App & Dätä/Tryll/server"
        install_server(installed / "0.11.0/full/tryll_server.exe")  # of another project
        program = install_server(installed / "0.10.1/lite/tryll_server.exe")
        asset = (
            'MonoBehaviour:\n  GameName: "Salt & \\"Caf\\xE9\\""\n  LlamaCppBackend: 1\n'
            "  StorageDataFolder: Lore and\n    voices/100%\n  SaveDataFolder: ../Saves\n"
            "  UserModelsCatalogPath: My/models.json\n  ProjectId: 00ab12\n"
        )
        write(bare_unity(root), {UNITY_SETTINGS: asset})
    else:
        program = install_server(bare_unreal(root) / UNREAL_SERVER)
        ini = (
            f'[{UNREAL_SECTION}]\nGameName=Salt & "Café"\nLlamaCppBackend=Auto\n'
            'StorageDataFolder="Lore and voices\\\\100%"\nSaveDataFolder=..\\Saves\n'
            "UserModelsCatalogPath=My/models.json\nProjectId=00ab12\n"
        )
        write(root, {UNREAL_SETTINGS: ini})
    write(root, {"My/models.json": "{}", "Tryll/models.d/more.json": "{}"})

    async with launch():
        assert flags_of(program) == {
            "--port": str(port),
            "--mode": "client-dev",
            "--project-name": 'Salt & "Café"',
            "--project-dir": str(root),
            "--storage-root": str(root / "Lore and voices/100%"),
            "--save-root": str(root.parent / "Saves"),
            "--user-models-path": str(root / "My/models.json"),
            "--user-models-dir": str(root / "Tryll/models.d"),
            "--llama-backend": "auto",
            "--telemetry-level": "basic",
            "--project-id": "00ab12",
        }


@pytest.mark.parametrize(("code", "cause"), [("3", "a port in use"), ("4", "bad arguments")])
async def test_a_server_that_refuses_to_start_says_why(code, cause, root, launch):
    program = install_server(bare_unreal(root) / UNREAL_SERVER)
    write(program.parent, {"exit-code": code})
    with pytest.raises(TryllError, match=cause):
        async with launch():
            pass


async def test_a_missing_server_is_named_with_where_it_should_be(root, launch):
    bare_unity(root)
    with pytest.raises(TryllError, match=r"no tryll_server\.exe in .*0\.10\.1.full.*press Play"):
        launch()


async def test_a_folder_in_a_legacy_code_page_is_not_passed_on_garbled(root, launch):
    write(bare_unreal(root), {UNREAL_SETTINGS: ""})
    (root / UNREAL_SETTINGS).write_text(f"[{UNREAL_SECTION}]\nSaveDataFolder=Données", "cp1252")
    with pytest.raises(TryllError, match="not UTF-8"):
        launch()
