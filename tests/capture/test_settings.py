from pathlib import Path

import pytest

from tryll_capture.settings import Settings, load_settings
from tryll_capture.system.address import Endpoint
from tryll_protocol.errors import TryllError

CONFIG = Path(__file__).parents[2] / "config"


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "capture.toml").write_bytes(text.encode(encoding))
        return path

    return write


def test_the_examples_load():
    assert load_settings(CONFIG / "relay.toml") == Settings()
    assert not load_settings(CONFIG / "feed.toml").relays
    limits = load_settings(CONFIG / "plugin-limits.toml")
    assert (limits.max_turns, limits.max_observations) == (200, 4000)
    assert limits.max_session_observations == 4000


def test_flags_beat_the_environment_which_beats_the_file(config, monkeypatch):
    file = config("max_turns = 1\nmax_observations = 1\nmax_journal_mb = 1")
    monkeypatch.setenv("TRYLL_CAPTURE_MAX_TURNS", "2")
    monkeypatch.setenv("TRYLL_CAPTURE_MAX_OBSERVATIONS", "2")
    settings = load_settings(file, max_turns=3, max_observations=None)
    assert (settings.max_turns, settings.max_observations, settings.max_journal_mb) == (3, 2, 1)


def test_a_misspelt_variable_is_refused_but_another_tools_is_not(monkeypatch):
    monkeypatch.setenv("TRYLL_CAPTURE_COMMAND", "whatever")
    assert load_settings() == Settings()
    monkeypatch.setenv("TRYLL_CAPTURE_REDACT_TXT", "1")
    with pytest.raises(TryllError, match="did you mean TRYLL_CAPTURE_REDACT_TEXT"):
        load_settings()


def test_a_way_in_replaces_that_of_the_file_but_two_at_once_are_refused(config):
    assert load_settings(config('connect = "ws://a:1"'), listen="tcp://127.0.0.1:0").relays
    with pytest.raises(TryllError, match="listen and connect are different ways in"):
        load_settings(listen="tcp://127.0.0.1:0", connect="ws://a:1")


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ({"sniff": "loopback"}, (False, "")),
        ({"listen": "http://127.0.0.1:0"}, (False, "")),
        ({"listen": "tcp://127.0.0.1:0"}, (True, "auto")),
        ({"connect": "ws://a:1", "diagnostics": True}, (True, "")),
    ],
)
def test_a_flag_for_another_tap_drops_the_files_settings_for_a_tryll_relay(config, flags, kept):
    settings = load_settings(config('diagnostics = true\nlaunch = "auto"'), **flags)
    assert (settings.diagnostics, settings.launch) == kept


def test_tags_from_every_source_add_up(config, monkeypatch):
    file = config("[tags]\nbuild = '1'\nsite = 'Oslo'")
    monkeypatch.setenv("TRYLL_CAPTURE_TAGS", "build=2, tester=Zoë")
    tags = load_settings(file, tags=["build=3", "quest="]).tags
    assert tags == {"build": "3", "site": "Oslo", "tester": "Zoë", "quest": ""}


def test_the_projects_file_is_read_unless_another_is_named(config, tmp_path, monkeypatch):
    (tmp_path / "tryll.toml").write_text("journal = 'here.db'")
    monkeypatch.chdir(tmp_path)
    assert load_settings().journal_path == tmp_path.resolve() / "here.db"
    assert load_settings(config("max_turns = 5")).journal == ""


def test_a_path_counts_from_the_file(config, tmp_path):
    assert load_settings(config('journal = "a/j.db"')).journal_path == tmp_path.resolve() / "a/j.db"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_saved_another_way_reads_the_same(config, encoding):
    file = config('# é\r\nproject_name = "Café"\r\n', encoding)
    assert load_settings(file).project_name == "Café"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("max_turn = 5", "unknown key 'max_turn'; did you mean 'max_turns'"),
        ("max-turns = 5", "did you mean 'max_turns'"),
        ("[retention]\nmax_turns = 5", "'max_turns' belongs at the top level"),
        ('log_format = "jsn"', "log_format: 'jsn' is not valid; did you mean 'json'"),
        ('max_turns = "many"', "max_turns: Expected `int`"),
        ('diagnostics = "yes"', "diagnostics: .* write true or false"),
        ('project = "C:\\temp"', "project: .*single quotes"),
        ("max_turns = 0", "max_turns: Expected `int` >= 1"),
        ('listen = "ftp://a:1"', "listen: .* tcp://HOST:PORT"),
        ('control = "9110"', "control: write it as HOST:PORT"),
        ("[marks]\nbulks = []", "marks: unknown key 'bulks'; did you mean 'bulk'"),
        ('[marks.coalesce]\nX = "lats"', "did you mean 'last'"),
        ("redact_patterns = ['(']", "redact_patterns: .* not a regular expression"),
        pytest.param(f"redact_patterns = ['{'(' * 2000}{')' * 2000}']", "too deeply", id="deep"),
        ('control = "localhost"', "control: write it as HOST:PORT"),
        ("[tags]\nbuild = 1.10", "tags: .* in quotes"),
        ('journal = "C:\\Users\\me"', "not valid TOML.*single quotes"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_cure(config, text, problem):
    with pytest.raises(TryllError, match=f"capture.toml.*{problem}"):
        load_settings(config(text))


def test_a_url_is_shown_without_its_credentials():
    assert str(Endpoint.parse("wss://me:pw@[::1]/a?key=k")) == "wss://[::1]:443/a"
    with pytest.raises(TryllError) as refusal:
        load_settings(upstream="ws://me:hunter2@host:port")
    assert "hunter2" not in str(refusal.value)


def test_routes_add_up_and_then_no_unnamed_server_is_dialled(config, monkeypatch):
    file = config('[routes]\nchat = "http://a:1"\nvoice = "http://b:2"')
    monkeypatch.setenv("TRYLL_CAPTURE_ROUTES", "voice=https://c/?ids=1,n=2, ears=http://d:4")
    settings = load_settings(file, routes=["chat=http://e:5"])
    assert settings.routes == {
        "chat": "http://e:5",
        "voice": "https://c/?ids=1,n=2",
        "ears": "http://d:4",
    }
    assert (settings.listen, settings.upstream) == ("http://127.0.0.1:9100", "")
    assert load_settings(file, listen="tcp://127.0.0.1:1").routes == {}
    assert load_settings(file, connect="ws://127.0.0.1:1").routes == {}


@pytest.mark.parametrize(
    ("routes", "cause"),
    [
        (["https://me:Swordfish@a/?k=v"], "NAME=URL"),
        (["a/b=http://a"], "NAME=URL"),
        (["chat"], "NAME=URL"),
        (["chat=tcp://me:Swordfish@a:1"], "chat: the URL has no scheme that works here"),
        (["chat=http://a", "chat=http://b"], "the same name"),
        (["chat=http://a", "Chat=http://b"], "the same name"),
    ],
)
def test_a_bad_route_is_refused_without_its_password(routes, cause):
    with pytest.raises(TryllError, match=f"^--route: .*{cause}") as refusal:
        load_settings(routes=routes)
    assert "Swordfish" not in str(refusal.value)
