"""What a report counts, and what it keeps out. tests/browser shows that the page works."""

import html
import json
import re
import shlex

import pytest

from tests.support import scenes
from tests.support.command import cli
from tests.support.journals import exported, write_journal
from tests.support.talk import ask, create, done, error, token, turn
from tryll_capture.journal.write.records import Label, Pause, Resume, Score, Tag
from tryll_capture.recordings.several import open_recordings
from tryll_capture.report import counts as report_counts
from tryll_capture.report.commands import turns_command
from tryll_capture.report.lore import read_lore_ids
from tryll_capture.report.playtest import ReportJob, render
from tryll_capture.settings import Settings
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.analysis.rules import parse_rules
from tryll_protocol.errors import FormatError
from tryll_protocol.redaction.redactor import Redactor

RULES = """
[[rule]]
name = "polite to wren@example.com"
must_not_contain = "wren@example.com"
[[rule]]
name = "mostly fine"
status = "success"
at_least = "50%"
"""


def asked(request, line, answer, **hits):
    nodes = scenes.lore(line, **hits), scenes.talk(scenes.prompt(line), answer)
    return [
        ask(request, 7, line),
        token(request, 7, answer),
        done(request, 7, scenes.report(*nodes)),
    ]


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    steps = [
        [scenes.shop(), create(3, 8), Label("1:7", "Barnaby"), Label("1:8", "wren@example.com")],
        Tag({"build": "41", "tester": "wren@example.com"}),
        asked(4, "Rope?", "In the loft.", rope="Hemp."),
        Tag({"build": "42", "tester": "ana"}),
        asked(5, "Who\u2019s Tam?", "No idea."),
        asked(6, "who's  tam?", "no idea."),
        asked(7, "Mail wren@example.com", "No idea."),
        asked(8, "And?", "Ask wren@example.com", tam="A keeper."),
        [ask(9, 8, "Hm?"), error(9, 4001, 8, "wren@example.com has no VRAM")],
        done(9, 8, status="Error"),
        [Score("1:7:4", 0.9), Score("1:7:7", 0.1, "by wren@example.com")],
        [Pause(), turn(10, 7, "unheard"), Resume(), ask(11, 7, "Well?")],
    ]  # fmt: skip
    return write_journal(tmp_path_factory.mktemp("report") / "journal.db", steps)


def report(*paths, redactor=None, **options):
    with open_recordings(paths, Settings(), redactor) as opened:
        sources = [path.as_posix() for path in paths]
        return b"".join(
            render(ReportJob(opened, sources=sources, redactor=redactor, **options))
        ).decode()


def words(page, name):
    part = re.search(f'aria-label="{name}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", part)).split())


def test_each_section_counts_what_happened(journal):
    lore = {"lore.kb.json": ["rope", "tam", "lamp"]}
    page = report(journal, rules=parse_rules(RULES, "rules"), lore=lore)
    assert "Barnaby 6 0% 50%" in words(page, "Characters")
    assert re.search("By build .* 41 1 .* 42 6 .* 16.7%", words(page, "Latency and failures"))
    assert "1 turn Failed: 4001 InferenceFailed" in words(page, "What went wrong")
    assert "2 times who's tam? 1 time Mail" in words(page, "Lines that found no lore")
    assert words(page, "Repeated answers") == "Repeated answers 3 times Barnaby No idea."
    unused = words(page, "Never used")
    assert "1 of 3 records never retrieved Their ids lamp" in unused
    assert "Barnaby never called price in 6 turns" in unused
    assert re.search("score 0.1 .* score 0.9", words(page, "Lowest scores"))
    assert re.search("fails polite .* holds mostly fine .* needs 50%", words(page, "Rules"))
    losses = words(page, "Not recorded")
    assert "1 gap, with at least 3 messages: recording was paused" in losses
    assert "the end of 1 turn" in losses


def test_each_command_lists_the_turns_that_its_figure_counts(journal):
    filter = Filter(last=6, since="2026-01-01")
    page = report(journal, filter=filter)
    drawers = re.findall(r"(\d+) turns?\. <code>[^\n]*\n?<pre>(.*)</pre>", page)
    assert len(drawers) > 20
    with open_recordings([journal], Settings()) as opened:
        for count, command in drawers:
            flags = shlex.split(html.unescape(command))[3:]
            given = {"tag": (), "where": ()}
            for flag, value in zip(flags[::2], flags[1::2], strict=True):
                name = flag.removeprefix("--")
                given[name] = (*given[name], value) if name in ("tag", "where") else value
            assert len(list(opened.summaries(Filter(**given)))) == int(count), command


def test_redaction_reaches_every_section_and_changes_no_count(journal):
    options = {"rules": parse_rules(RULES, "rules"), "lore": {"x": ["wren@example.com"]}}
    assert "wren@" in report(journal, **options)
    assert "wren" not in report(journal, redactor=Redactor(), **options)
    page = report(journal, redactor=Redactor(all_text=True), **options)
    assert not re.search("wren|Barnaby|No idea|Tam\\?|loft|VRAM", page, re.IGNORECASE)
    assert re.findall(r"\d+ times", words(page, "Repeated answers")) == ["3 times"]


def test_the_commonest_are_found_exactly_wherever_they_stand():
    texts = [*(f"once {n}" for n in range(500)), *"abcdefghijkl" * 3, "late", *["late"] * 4, "l"]
    repeats = report_counts.Repeats(str, at_least=3)
    for text in texts:
        repeats.count(text)
    repeats.choose()
    assert set(repeats.commonest) == set(map(hash, [*"abcdefgh", "l", "late"]))


@pytest.mark.parametrize(
    ("name", "quoted"),
    [("Old Pell", "'Old Pell'"), ("$(x); y", "'$(x); y'"), ("O'Hara", '"O\'Hara"'),
     ("O\u2019Hara $x", None), ('say "hi"', None), ("a\nb", None)],
)  # fmt: skip
def test_a_name_stays_text_in_a_command_or_there_is_no_command(name, quoted):
    expected = f"tryll-capture turns --character {quoted}" if quoted else ""
    assert turns_command([], Filter(character=name)) == expected


def test_lore_is_read_from_a_config_or_its_records(tmp_path):
    (tmp_path / "lore.kb.json").write_text(json.dumps([{"id": "é", "text": "x"}]), "utf-16")
    (tmp_path / "lore.json").write_text('{"records_file": "lore.kb.json"}', "utf-8-sig")
    assert (
        read_lore_ids(tmp_path / "lore.json") == read_lore_ids(tmp_path / "lore.kb.json") == ["é"]
    )
    for wrong in ("{}", "[1]", "[{"):
        (tmp_path / "lore.json").write_text(wrong, "utf-8")
        with pytest.raises(FormatError, match=r"lore\.json is not"):
            read_lore_ids(tmp_path / "lore.json")


def test_the_command_counts_overlaps_once_names_what_it_left_out_and_spares_its_inputs(
    journal, tmp_path
):
    for name in ("a.json", "b.json"):
        (tmp_path / name).write_bytes(exported(journal))
    (tmp_path / "c.json").write_text("{}", "utf-8")
    cli("report", ".", "--by", "Tag:Build", cwd=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Barnaby 6 " in words(page, "Characters")
    assert re.search("1 gap.*left out: .*c.json", words(page, "Not recorded"))
    assert "input" in cli("report", ".", "-o", "a.json", cwd=tmp_path, expect=2).stderr
    assert "no turns" in report(journal, filter=Filter(search="kraken"))
