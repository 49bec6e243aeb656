"""What an exported page holds. tests/browser shows that it works."""

import json
import re

import pytest

from tests.support import scenes
from tests.support.journals import exported, write_journal
from tests.support.talk import create, turn
from tryll_capture.journal.write.records import Label, Mark, Score
from tryll_protocol.redaction.redactor import Redactor

_ITEM = re.compile(rb'<script type="application/json">(.*)</script>\n')


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    steps = [
        scenes.everything()[:-3],
        scenes.chat(80, "I am wren@example.com", "Noted.", "Well?", "Yes."),
        scenes.chat(81, "Well?", "Yes.", "And?", "No."),
        create(90, 8),
        turn(91, 8, "Write to wren@exa", "mple.com today"),
        Label("1:7", "Barnaby wren@example.com"),
        Mark("ask wren@example.com"),
        Score("1:8:91", 1, "by wren@example.com"),
        "hangup",
    ]
    return write_journal(tmp_path_factory.mktemp("html") / "journal.db", steps)


def data(journal, **options):
    return b"\n".join(_ITEM.findall(exported(journal, format="html", **options))).decode()


def turns_in(data):
    return [
        item["turn"]["turn"]["id"] for item in map(json.loads, data.split("\n")) if "turn" in item
    ]


def test_it_honours_the_filters(journal):
    alone = data(journal, agent="8")
    assert turns_in(alone) == ["1:8:91"]
    assert "Barnaby" not in alone
    assert turns_in(data(journal, last=2)) == ["1:7:81", "1:8:91"]


@pytest.mark.parametrize("coalesce", [True, False])
def test_it_honours_redaction(journal, coalesce):
    assert "wren" in data(journal, coalesce=coalesce)
    for filters in ({}, {"turn": "1:7:81"}):
        secrets = data(journal, coalesce=coalesce, redactor=Redactor(), **filters)
        assert not re.search("wren|mple.com", secrets)
    text = data(journal, coalesce=coalesce, redactor=Redactor(all_text=True))
    assert not re.search("wren|Barnaby|Harbour|much is|Five|Farewell|Hemp|haggled|VRAM", text)


def test_it_names_no_path_and_may_reach_nothing(journal):
    page = exported(journal, format="html").decode()
    assert journal.parent.name not in page
    assert re.search(
        """Content-Security-Policy" content="default-src 'none'; script-src 'nonce-[^ ]+';""", page
    )
    assert not re.search(r"""(src|href)="(?!data:)""", page)
