"""`--format csv` and `--format screenplay`."""

import csv
import io

import pytest

from tests.support.command import cli
from tests.support.journals import exported, write_journal
from tests.support.talk import ask, create, done, error, node_event, opening, token
from tryll_capture.journal.write import records
from tryll_protocol.interchange.spreadsheet import MAX_CELL


def say(request, line, answer, agent=7):
    return [ask(request, agent, line), token(request, agent, answer), done(request, agent)]


def table(data, encoding="utf-8-sig", separator=","):
    return list(csv.DictReader(io.StringIO(data.decode(encoding), newline=""), delimiter=separator))


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    steps = [
        opening(),
        create(3, 8),
        records.Label("1:7", "Maren"),
        records.Label("1:8", "船頭"),
        records.Tag({"build": "41", "scene": "Docks"}),
        say(4, 'Is it "far"; or near?', "Far.\n\nVery *far*, Zoë."),
        records.Score("1:7:4", 0.5, "stiff"),
        [ask(5, 7, "Rope?"), node_event(5, 7, "tool_call", tool_name="check_stock"), done(5, 7)],
        records.Pause(),
        records.Resume(),
        [ask(6, 8, "やあ"), error(6, 3004, 8, "busy")],
    ]
    return write_journal(tmp_path_factory.mktemp("writers") / "journal.db", steps)


def test_a_row_for_each_turn(journal):
    data = exported(journal, format="csv")
    first, second, third = table(data)
    assert data.startswith(b"\xef\xbb\xbf")
    assert (first["turn"], first["started_utc"]) == ("'1:7:4", "2026-01-02 03:04:05")
    assert (first["input"], first["answer"]) == (
        'Is it "far"; or near?',
        "Far.\n\nVery *far*, Zoë.",
    )
    assert (first["score"], first["note"], first["tag:scene"]) == ("0.5", "stiff", "Docks")
    assert (second["character"], second["tools"]) == ("Maren", "check_stock")
    assert (third["character"], third["status"]) == ("船頭", "error")


@pytest.mark.parametrize(
    ("flag", "separator", "encoding", "score"),
    [(";", ";", "utf-8-sig", "0,5"), ("tab", "\t", "utf-16", "0.5")],
)
def test_other_regions_and_a_filter(journal, tmp_path, flag, separator, encoding, score):
    chosen = ["--character", "maren", "--search", "far", "--separator", flag]
    cli("export", "--journal", journal, "--format", "csv", "-o", tmp_path / "a.csv", *chosen)
    (row,) = table((tmp_path / "a.csv").read_bytes(), encoding, separator)
    assert (row["score"], row["input"]) == (score, 'Is it "far"; or near?')


def test_what_a_player_types_stays_text(tmp_path):
    guarded = ["=1+1", "+1", "- yes", "@SUM(A1)", "\t=1", " =1", "\uff1d1", "007", "1/2", "TRUE"]
    guarded += ["1e5", "March 3", "10:30 pm"]
    plain = ["a=1", "3 ropes", "May I?", "e", "it's"]
    lines = [*guarded, *plain, "\x1b[2J\r=1", "😀" * MAX_CELL]
    steps = [say(3 + n, line, "Aye") for n, line in enumerate(lines)]
    rows = table(exported(write_journal(tmp_path / "j.db", steps), format="csv"))
    *shown, controls, long = [row["input"] for row in rows]
    assert shown == [f"'{line}" for line in guarded] + plain
    assert controls == "\\x1b[2J\\r=1"
    assert len(long.encode("utf-16-le")) <= 2 * MAX_CELL
    assert long.endswith("😀 [cut here: the cell is full]")


def test_the_screenplay(journal):
    assert exported(journal, format="screenplay").decode().split("\n\n") == [
        "Title: Harbour",
        ".2026-01-02 03:04 UTC - DOCKS - MAREN",
        "[[1:7:4]]",
        '@PLAYER\nIs it "far"; or near?',
        "@MAREN\nFar.\n  \nVery \\*far\\*, Zoë.",
        "[[stiff]]",
        "[[1:7:5]]",
        "@PLAYER\nRope?",
        "!Maren uses check\\_stock.",
        "!Some of the play was not recorded here.",
        ".2026-01-02 03:04 UTC - DOCKS - 船頭",
        "[[1:8:6]]",
        "@PLAYER\nやあ",
        "!The turn failed: 3004 AgentBusy: busy\n",
    ]


def test_a_line_cannot_pass_for_the_scripts_own_marks(tmp_path):
    line = "/* gone\n\n.INT. CAVE\n@KING\n[[note]]\n===\x1b"
    script = exported(write_journal(tmp_path / "j.db", say(3, line, "")), format="screenplay")
    speech = script.decode().partition("@PLAYER\n")[2]
    assert not any(mark in speech for mark in ("/*", "\n\n", "\n.", "\n@", "[[", "\n=", "\x1b"))
    assert "[[note]]" in speech.replace("\u200b", "")
