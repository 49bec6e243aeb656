import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.flatc import BFBS, CORE_FBS, find_flatc, generate
from tests.support.plugins import LATER_ROOT, unity_project, unreal_project, write
from tryll_capture.project import cache, load, schemas
from tryll_capture.project.editors import UNITY_SETTINGS, UNREAL_SETTINGS, Project
from tryll_protocol.agent_log.model import Exporter
from tryll_protocol.errors import FormatError
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.marks import Marks

NO_MARKS = Marks()
CACHED_PACKAGE = "Library/PackageCache/com.tryll.client@"
EXPORTERS = {
    unity_project: Exporter("unity", "6000.0.23f1", "0.11.0", "Harbour"),
    unreal_project: Exporter("unreal", "5.5", "0.11.0", "Harbour"),
}


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


@pytest.fixture(params=EXPORTERS)
def build(request):
    return request.param


@pytest.fixture
def game(build, tmp_path):
    return build(tmp_path / "Mes jeux [é]" / "Game")


def is_later(setup):
    return not setup.warnings and setup.schema.messages[97].name == "Whisper"


def files_of(folder, *patterns):
    return [path for pattern in patterns for path in folder.rglob(pattern) if path.is_file()]


def test_with_no_project_around_it_is_the_core():
    setup = load(None, None, NO_MARKS)
    assert setup.schema is CORE
    assert (setup.exporter, setup.warnings, setup.failed) == (Exporter(), (), False)


def test_a_project_gives_its_schema_its_version_and_the_exporter(build, game):
    setup = load(game, None, NO_MARKS)
    assert is_later(setup)
    assert (setup.schema.version, setup.schema.fingerprint) == (30, "0123456789ab")
    assert setup.exporter == EXPORTERS[build]


def test_a_project_is_found_from_a_folder_inside_it(game, monkeypatch):
    monkeypatch.chdir(write(game / "Content/Maps", {"a.txt": ""}))
    assert is_later(load(None, None, NO_MARKS))


def test_only_flatcs_output_is_needed(game):
    for path in files_of(game, "*.gen.*", "Protocol.h", "*.json", "*.u*", "*.txt", "*.asset"):
        path.unlink()
    setup = load(game, None, NO_MARKS)
    assert is_later(setup)
    assert setup.schema.fits(12)
    assert setup.exporter.project_name == "Game"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_the_windows_way_read_the_same(build, game, encoding):
    for path in files_of(game, "*"):
        comment = "// café\n" if path.suffix in (".h", ".cs") else ""
        path.write_text(comment + path.read_text("utf-8"), encoding, newline="\r\n")
    setup = load(game, None, NO_MARKS)
    assert is_later(setup)
    assert (setup.schema.version, setup.exporter) == (30, EXPORTERS[build])


def test_schema_takes_the_project_the_plugin_or_its_generated_folder(game):
    generated = next(path for path in game.rglob("Generated") if "Source" not in path.parts)
    for path in (game, load(game, None, NO_MARKS).source, generated):
        setup = load(None, path, NO_MARKS)
        assert is_later(setup)
        assert setup.schema.version == 30


def test_a_schema_file_wins_over_the_projects_and_is_trusted(build, game, tmp_path):
    for path in (CORE_FBS, generate(BFBS, tmp_path, CORE_FBS) / "core.bfbs"):
        setup = load(game, path, NO_MARKS)
        assert (setup.schema.messages, setup.schema.version) == (CORE.messages, 0)
        assert setup.exporter == EXPORTERS[build]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_fbs_with_includes_saved_the_windows_way(encoding, tmp_path):
    find_flatc()
    root = shutil.copytree(LATER_ROOT.parent, tmp_path / "my schemas") / LATER_ROOT.name
    root.write_text(root.read_text("utf-8"), encoding, newline="\r\n")
    assert is_later(load(None, root, NO_MARKS))


def test_a_fbs_without_flatc_says_how_to_get_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "conda-forge flatbuffers=24.3.25" in load(None, CORE_FBS, NO_MARKS).warnings[0]


def test_flatcs_complaint_is_passed_on_in_one_line(tmp_path):
    find_flatc()
    write(tmp_path, {"bad.fbs": "table A {\n  x:nothing\n"})
    (warning,) = load(None, Path("bad.fbs"), NO_MARKS).warnings
    assert "bad.fbs: flatc refuses it: error" in warning
    assert "\\n" not in warning


def test_unity_takes_the_download_that_its_lock_file_names(tmp_path):
    unity_project(tmp_path, version=30, package=f"{CACHED_PACKAGE}aaaaaaaaaa")
    unity_project(tmp_path, version=28, package=f"{CACHED_PACKAGE}bbbbbbbbbb")
    os.utime(tmp_path / f"{CACHED_PACKAGE}aaaaaaaaaa", (0, 0))
    assert load(tmp_path, None, NO_MARKS).schema.version == 28
    lock = {"dependencies": {"com.tryll.client": {"hash": "a" * 40}}}
    write(tmp_path, {"Packages/packages-lock.json": json.dumps(lock)})
    assert load(tmp_path, None, NO_MARKS).schema.version == 30


def test_unity_follows_a_package_on_disk(tmp_path):
    manifest = {"dependencies": {"com.tryll.client": "file:../vendor/tryll"}}
    unity_project(tmp_path, package="vendor/tryll")
    write(tmp_path, {"Packages/manifest.json": json.dumps(manifest)})
    assert is_later(load(tmp_path, None, NO_MARKS))


@pytest.mark.parametrize(
    ("spelled", "name"),
    [
        ("'It''s: #1' # a", "It's: #1"),
        ('"Caf\\xE9 \\u6E2F \\\\x"', "Café 港 \\x"),
        ("", "Game"),
        ("C# and\n    more  # a", "C# and more"),
    ],
)
def test_unitys_product_name_is_unquoted(spelled, name, tmp_path):
    asset = f"%YAML 1.1\n--- !u!129 &1\nPlayerSettings:\n  productName: {spelled}\n  x: 1\n"
    write(tmp_path / "Game", {"ProjectSettings/ProjectSettings.asset": asset})
    assert load(tmp_path / "Game", None, NO_MARKS).exporter.project_name == name


@pytest.mark.parametrize(
    ("project", "schema", "complaint"),
    [
        ("nowhere", None, "nowhere: no such folder"),
        ("empty", None, "empty: not a Unity project"),
        ("bare", None, "bare: this Unreal project has no Tryll plugin in Plugins/TryllClient"),
        (None, "empty", "empty: no flatc output here"),
        (None, "nowhere.bfbs", "nowhere.bfbs: "),
        (None, "empty/notes.txt", "notes.txt: it is not a binary schema"),
    ],
)
def test_a_bad_path_is_named_and_the_core_carries_on(project, schema, complaint, tmp_path):
    write(tmp_path, {"empty/notes.txt": "", "bare/Game.uproject": "not json"})
    setup = load(project and Path(project), schema and Path(schema), NO_MARKS)
    assert setup.schema is CORE
    assert setup.failed
    assert complaint in setup.warnings[0]


def test_a_project_that_was_only_found_warns_but_does_not_fail(tmp_path):
    write(tmp_path, {"Game.uproject": "{}"})
    setup = load(None, None, NO_MARKS)
    assert (setup.exporter.host, setup.failed, len(setup.warnings)) == ("unreal", False, 1)


def test_a_file_cut_short_is_named(build, game):
    (path,) = files_of(game, "messages_generated.h", "Whisper.cs")
    path.write_bytes(path.read_bytes()[:1500])
    setup = load(game, None, NO_MARKS)
    assert (setup.schema, setup.exporter) == (CORE, EXPORTERS[build])
    assert f"{path.name}: it ends inside" in setup.warnings[0]


@pytest.mark.parametrize(
    "names", [("messages_generated.h", "Tryll/Message.cs"), ("nodes_generated.h", "Whisper.cs")]
)
def test_a_file_that_holds_no_code_is_named(game, names):
    (path,) = files_of(game, *names)
    path.write_text("version https://git-lfs.github.com/spec/v1", "utf-8")
    (warning,) = load(game, None, NO_MARKS).warnings
    assert str(path) in warning.partition("no table or enum could be read in")[2]


def test_a_version_file_that_cannot_be_read_is_said(game):
    (path,) = files_of(game, "Protocol.h", "TryllProtocol.gen.cs")
    path.write_text("const int ProtocolVersion = kLatest, Version = Build2.Next;", "utf-8")
    setup = load(game, None, NO_MARKS)
    assert (setup.schema.version, setup.failed) == (0, False)
    assert f"{path.name}: cannot read" in setup.warnings[0]


def test_marks_are_added_and_a_misspelled_one_is_said(game):
    marks = Marks(
        {"Whisper": "out"}, {"Whisper": "concat", "Wisper": "last"}, ("Vectors.bytes", "X.y")
    )
    setup = load(game, None, marks)
    whisper = setup.schema.messages[97]
    assert (whisper.direction, whisper.merge) == ("out", "concat")
    assert [f.name for f in setup.schema.tables["Vectors"].fields if f.bulk] == ["bytes"]
    assert [warning.split()[2] for warning in setup.warnings] == ["Wisper,", "X.y,"]


def test_the_second_load_parses_nothing(game, monkeypatch):
    first = load(game, None, NO_MARKS)
    monkeypatch.setattr(schemas, "_parse", lambda *_: pytest.fail("it parsed again"))
    assert repr(load(game, None, NO_MARKS)) == repr(first)


def test_an_upgrade_is_seen_even_with_the_same_sizes_and_times(game):
    load(game, None, NO_MARKS)
    for path in files_of(game, "*.h", "*.cs"):
        before = path.stat()
        path.write_bytes(path.read_bytes().replace(b"Whisper", b"Chatter"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load(game, None, NO_MARKS).schema.messages[97].name == "Chatter"


def test_a_broken_or_unwritable_cache_is_harmless(game, cache_folder):
    load(game, None, NO_MARKS)
    (entry,) = cache_folder.iterdir()
    for damaged in (entry.read_bytes().replace(b"Whisper", b"Whimper"), b""):
        entry.write_bytes(damaged)
        assert is_later(load(game, None, NO_MARKS))
    shutil.rmtree(cache_folder)
    cache_folder.write_bytes(b"a file where the folder should be")
    assert is_later(load(game, None, NO_MARKS))


def test_unitys_client_settings(tmp_path):
    project = Project(tmp_path, "unity")
    usual = project.client_settings()
    assert (usual.port, usual.auto_launch, usual.model_guard) == (9100, True, True)
    asset = "MonoBehaviour:\n  ServerHost: localhost\n  ServerPort: 9300\n  AutoLaunchServer: 0\n"
    write(tmp_path, {UNITY_SETTINGS: asset})
    given = project.client_settings()
    assert (given.host, given.port, given.auto_launch) == ("localhost", 9300, False)


def test_unreals_client_settings_come_from_their_own_section(tmp_path):
    ours = "[/Script/TryllClient.TryllRuntimeSettings]\n"
    ini = f"{ours}ServerPort = 9300 ; relay\n;ServerPort=1\n+Maps=(a)\n[Other]\nServerPort=7\n"
    write(tmp_path, {UNREAL_SETTINGS: f"{ini}{ours}bAutoLaunchServer=False\n"})
    given = Project(tmp_path, "unreal").client_settings()
    assert (given.port, given.auto_launch) == (9300, False)
    write(tmp_path, {UNREAL_SETTINGS: f"{ours}ServerPort=ninety\n"})
    with pytest.raises(FormatError, match=r"DefaultGame\.ini: ServerPort is 'ninety'"):
        Project(tmp_path, "unreal").client_settings()
