"""What the page must work out for itself, against Python's cases and against properties."""

import random
import sys
import unicodedata

import msgspec
import pytest
from msgspec.structs import replace

from tests.protocol.analysis.test_filters import CASES, turn
from tests.support.journals import exported, write_journal
from tryll_capture.export.html import searchable
from tryll_capture.viewer.page.overview import empty_overview
from tryll_protocol.analysis.search import Search
from tryll_protocol.analysis.typography import fold
from tryll_protocol.turns.details import dollars, duration
from tryll_protocol.turns.turn import ToolCall

pytest.importorskip("playwright.sync_api")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    journal = write_journal(tmp_path_factory.mktemp("javascript") / "journal.db", [])
    journal.with_name("page.html").write_bytes(exported(journal, format="html"))
    return journal.with_name("page.html").as_uri()


def run(page, module, function, argument):
    """`function` has the module as `m`."""
    script = f"async (given) => {{ const m = await import('viewer/{module}');"
    return page.evaluate(f"{script} return ({function})(given) }}", argument)


def test_search_and_conditions_pass_pythons_table_of_cases(visit, address):
    page = visit(address)
    finds = "(cases) => cases.map((c) => !!m.find(c.texts.map((text) => ['', text]), c.query))"
    found = run(page, "search.js", finds, CASES["search"])
    assert found == [case["matches"] for case in CASES["search"]]

    given = dict(CASES["summary"])
    calls = [ToolCall(name=name) for name in given.pop("called")]
    fields = searchable(replace(turn(**given), tool_calls=calls), []).fields
    vocabulary = msgspec.to_builtins(empty_overview(None).vocabulary)
    judges = "([cases, words, fields]) => cases.map(([c]) => [c, m.condition(c, words)(fields)])"
    assert run(page, "where.js", judges, [CASES["where"], vocabulary, fields]) == CASES["where"]


def test_letters_that_python_folds_alike_are_alike_in_the_page_and_no_others(visit, address):
    letters = map(chr, range(sys.maxunicode // 8))
    old = [
        each for each in letters if unicodedata.ucd_3_2_0.category(each) not in ("Cn", "Cs", "Co")
    ]
    old = [each for each in old if not unicodedata.name(each, "").startswith(("CJK U", "HANGUL S"))]
    folded = run(
        visit(address), "search.js", "(text) => JSON.stringify([...text].map(m.fold))", "".join(old)
    )
    pairs = set(zip(map(fold, old), msgspec.json.decode(folded), strict=True))
    assert len(pairs) == len({ours for ours, _ in pairs}) == len({theirs for _, theirs in pairs})


def test_the_page_writes_durations_and_costs_as_python_does(visit, address):
    times = [0, 0.04, 0.44, 9.96, 85.2, 999.4, 999.6, 4617, 99_990, 119_999, 150_000, 9e7]
    page, sums = visit(address), [0, 0.000042, 0.0123, 0.1, 3.456, 1234.5]
    assert run(page, "format.js", "(all) => all.map(m.duration)", times) == [*map(duration, times)]
    assert run(page, "format.js", "(all) => all.map(m.dollars)", sums) == [*map(dollars, sums)]


def test_words_are_found_through_markup_where_python_finds_them(visit, address):
    texts = [
        "I\u2019m **an** AI",
        "I'm <b> an</b> [i]AI[/i]!",
        "I'm a_n AI",
        "I'm\u00a0an A\u200bI",
    ]
    finds = '(texts) => texts.map((text) => m.spans(text, `"i\'m an ai"`).slice(0, 1))'
    found = run(visit(address), "search.js", finds, texts)
    assert found == [[[*span] for span in Search('"i\'m an ai"').spans(text)] for text in texts]
    assert [bool(spans) for spans in found] == [True, True, False, True]


def test_a_diff_can_be_read_back_to_both_prompts(visit, address):
    draw = random.Random(6)
    words = ["rope", "lamp", "5", "é", "灯", "😀", " ", " ", " ", "\n", ", "]

    def text(length):
        return "".join(draw.choices(words, k=length))

    def prompt():
        return [
            {"role": draw.choice(["user", "assistant"]), "content": text(draw.choice([0, 1, 30]))}
            for _ in range(draw.randrange(6))
        ]

    def essay(middle):
        return [{"role": "system", "content": f"{'word ' * 5000}{middle}{' more' * 5000}"}]

    pairs = [*((prompt(), prompt()) for _ in range(200)), (essay(text(9000)), essay(text(9000)))]
    pairs.append((essay("old"), essay("new")))
    pairs.append((essay(text(20_000)), [{"role": "system", "content": "x " * 9000}]))
    compare = "(pairs) => JSON.stringify(pairs.map((pair) => m.diffPrompts(...pair)))"
    diffs = msgspec.json.decode(run(visit(address), "diff.js", compare, pairs))
    for pair, diff in zip(pairs, diffs, strict=True):
        for side, other in zip(pair, ("added", "removed"), strict=True):
            kept = [message for message in diff if message["change"] != other]
            texts = ["".join(p["text"] for p in m["parts"] if p["change"] != other) for m in kept]
            assert texts == [message["content"] for message in side]
    assert [p["text"] for p in diffs[-2][0]["parts"] if p["change"] != "same"] == ["old", "new"]
