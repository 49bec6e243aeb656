import json
import sys

import pytest

from tests.support.engines import UNITY
from tests.support.plugins import write
from tests.support.projects import bare_unity, bare_unreal, files_in
from tryll_capture.project.changes import ProjectChanges
from tryll_capture.project.editors import UNREAL_SECTION, UNREAL_SETTINGS, find_project
from tryll_capture.project.recordable import PACKAGE_FOLDER, PYTHON_FILE, changes_to_record
from tryll_capture.settings import load_settings
from tryll_protocol.errors import TryllError

OURS = f"[{UNREAL_SECTION}]\n"
OTHER = "[/Script/Other.Settings]\n; café\nbAutoLaunchServer=False\n+Maps=(a)\n"
OFF = "bAutoLaunchServer=False\n"
RECORD = ".tryll-capture/setup.json"

INI_FILES = {
    "no section": (OTHER, OTHER + OURS + OFF),
    "no key": (OURS + "ServerPort=9100\n" + OTHER, OURS + OFF + "ServerPort=9100\n" + OTHER),
    "only a header": (OTHER + OURS, OTHER + OURS + OFF),
    "on": (
        OURS + " bautolaunchserver = true ; é\n" + OTHER,
        OURS + " bautolaunchserver = False ; é\n" + OTHER,
    ),
    "on last": (
        OURS + OFF + OTHER + OURS + 'bAutoLaunchServer="True"\n;bAutoLaunchServer=1\n',
        OURS + OFF + OTHER + OURS + 'bAutoLaunchServer="False"\n;bAutoLaunchServer=1\n',
    ),
    "off": (OURS + "bAutoLaunchServer=0\n", OURS + "bAutoLaunchServer=0\n"),
}
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "bom crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "cp1252": lambda text: text.encode("cp1252"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-16 with no bom": lambda text: text.encode("utf-16-le"),
}


def set_up(root):
    changes = changes_to_record(find_project(root))
    listed = changes.listed()
    changes.apply()
    return listed


def undo(root):
    changes = ProjectChanges(root)
    changes.undo_all()
    changes.apply()
    return changes


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def append(path, text):
    put(path, path.read_bytes() + text.encode())


@pytest.fixture
def unity(tmp_path):
    return bare_unity(tmp_path)


@pytest.fixture
def unreal(tmp_path):
    return bare_unreal(tmp_path)


@pytest.mark.parametrize("make", [bare_unity, bare_unreal])
def test_a_second_run_changes_nothing_and_undo_leaves_no_trace(make, tmp_path):
    before = files_in(make(tmp_path))
    assert set_up(tmp_path)
    after = files_in(tmp_path)
    assert before.items() < after.items()
    assert (set_up(tmp_path), files_in(tmp_path)) == ([], after)
    undo(tmp_path)
    assert files_in(tmp_path) == before


def test_unity_gets_the_package_and_keeps_trylls_settings(unity):
    set_up(unity)
    assert files_in(unity / PACKAGE_FOLDER) == files_in(UNITY)
    assert (unity / PYTHON_FILE).read_text("utf-8") == sys.executable
    assert not (unity / "Assets").exists()
    settings = load_settings(unity / "tryll.toml")
    assert settings.journal_path == (unity / ".tryll-capture/journal.db").resolve()
    assert (settings.diagnostics, settings.launch) == (True, "")


def test_a_package_from_a_git_url_is_not_embedded_too(unity):
    manifest = {"dependencies": {"com.tryll-capture.unity": "https://example.com/x.git"}}
    write(unity, {"Packages/manifest.json": json.dumps(manifest)})
    set_up(unity)
    assert not (unity / PACKAGE_FOLDER).exists()


def test_an_older_package_is_replaced_and_comes_back(unity):
    put(unity / PACKAGE_FOLDER / "Core/Feed.cs", "older")
    put(unity / PACKAGE_FOLDER / "Core/Gone.cs", "no longer shipped")
    before = files_in(unity)
    set_up(unity)
    assert files_in(unity / PACKAGE_FOLDER) == files_in(UNITY)
    undo(unity)
    assert files_in(unity) == before


def test_a_package_file_that_the_user_has_edited_stays(unity):
    set_up(unity)
    append(unity / PACKAGE_FOLDER / "Core/Feed.cs", "// mine\n")
    checked_out = unity / PACKAGE_FOLDER / "Core/Json.cs"
    put(checked_out, checked_out.read_bytes().replace(b"\n", b"\r\n"))
    assert undo(unity).kept == [f"{PACKAGE_FOLDER}/Core/Feed.cs"]
    assert files_in(unity / PACKAGE_FOLDER).keys() == {"Core", "Core/Feed.cs"}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("ini", INI_FILES)
def test_an_ini_keeps_every_other_byte(ini, saved, unreal):
    before, after = map(SAVED_AS[saved], INI_FILES[ini])
    file = put(unreal / UNREAL_SETTINGS, before)
    set_up(unreal)
    assert file.read_bytes() == after
    assert not find_project(unreal).client_settings().auto_launch
    undo(unreal)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "/.tryll-capture/\n"),
        ("Saved", "Saved\n/.tryll-capture/\n"),
        ("a\r\nb\nc\n\n", "a\r\nb\nc\n\n/.tryll-capture/\r\n"),
        (".tryll-capture\n", ".tryll-capture\n"),
    ],
)
def test_ignore_files(before, after, unreal):
    files = [put(unreal / name, before) for name in (".gitignore", ".p4ignore")]
    set_up(unreal)
    assert [file.read_bytes().decode() for file in files] == [after, after]
    undo(unreal)
    assert [file.read_bytes().decode() for file in files] == [before, before]


def test_undo_keeps_what_the_user_has_added_since(unreal):
    ignore, ini = put(unreal / ".gitignore", "Saved"), put(unreal / UNREAL_SETTINGS, OTHER)
    set_up(unreal)
    append(ignore, "Binaries\n")
    append(ini, "ServerPort=9300\n")
    append(unreal / "tryll.toml", "max_turns = 5\n")
    put(unreal / ".tryll-capture/journal.db", "a recording")
    undo(unreal)
    assert ignore.read_bytes() == b"Saved\nBinaries\n"
    assert ini.read_bytes().decode() == OTHER + OURS + "ServerPort=9300\n"
    assert (unreal / "tryll.toml").read_bytes() == b"max_turns = 5\n"
    assert files_in(unreal / ".tryll-capture") == {"journal.db": b"a recording"}


def test_undo_follows_a_file_that_unreal_has_written_again(unreal):
    ini = put(unreal / UNREAL_SETTINGS, OURS + "bAutoLaunchServer=True\n")
    set_up(unreal)
    rewritten = SAVED_AS["utf-16"]
    put(ini, rewritten(OTHER + OURS + "GameName=Café\n" + OFF))
    undo(unreal)
    assert ini.read_bytes() == rewritten(OTHER + OURS + "GameName=Café\nbAutoLaunchServer=True\n")


def test_the_users_own_config_keeps_its_keys_and_its_journal_is_ignored(unreal):
    own = "journal = 'logs/play.db'\nconnect = 'ws://127.0.0.1:9300'\n[marks]\nbulk = []\n"
    config = put(unreal / "tryll.toml", own.encode("utf-16"))
    set_up(unreal)
    assert config.read_bytes() == f'project = "."\n{own}'.encode("utf-16")
    assert "/logs/play.db*" in (unreal / ".gitignore").read_text("utf-8").split()


def test_the_relay_takes_the_projects_port_and_the_server_another(unreal):
    put(unreal / UNREAL_SETTINGS, OURS + "ServerPort=9200\n")
    set_up(unreal)
    settings = load_settings(unreal / "tryll.toml")
    assert (settings.listen, settings.upstream) == ("tcp://127.0.0.1:9200", "tcp://127.0.0.1:9201")
    assert settings.launch == "auto"


@pytest.mark.parametrize(
    ("path", "content", "complaint"),
    [
        ("tryll.toml", "journal = ", r"tryll\.toml is not valid TOML"),
        (UNREAL_SETTINGS, OURS + "ServerPort=99999\n", "ServerPort is '99999'"),
        (".gitignore", "ab".encode("utf-16")[:-1], r"\.gitignore is damaged utf-16"),
        (".gitignore/file", "", r"cannot read .*\.gitignore"),
        (RECORD, "[{", "the record of what `setup` changed, is damaged"),
        (
            RECORD,
            '[{"type": "FileWritten", "path": "../x", "before": "", "digest": ""}]',
            "outside the project",
        ),
    ],
)
def test_a_bad_file_is_named_and_nothing_changes(path, content, complaint, unreal):
    put(unreal / path, content)
    before = files_in(unreal)
    with pytest.raises(TryllError, match=complaint):
        set_up(unreal)
    assert files_in(unreal) == before


def test_a_file_that_is_not_checked_out_stops_it_before_any_change(unreal):
    put(unreal / UNREAL_SETTINGS, OTHER).chmod(0o444)
    before = files_in(unreal)
    with pytest.raises(TryllError, match=r"DefaultGame\.ini is read-only"):
        set_up(unreal)
    assert files_in(unreal) == before
