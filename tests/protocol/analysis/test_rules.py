import pytest

from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.rules import judge, parse_rules
from tryll_protocol.errors import FormatError
from tryll_protocol.reading.model import SpokenLine
from tryll_protocol.turns.turn import Hit, Node, Retrieval, ToolCall, Turn


def turn(**fields):
    usual = {
        "id": "2:7:3", "epoch": 2, "agent_id": 7, "label": "Barnaby", "first_seq": 1, "last_seq": 9,
        "started_at": 0, "status": "success", "complete": True, "has_diagnostics": True,
        "input": "How much?", "answer": "Five gold.", "duration_ms": 500, "ttft_ms": 120,
        "prompt_tokens": 200, "output_tokens": 12,
        "character": "Barnaby", "tags": {"build": "41"}, "variables": {"mood": "calm"},
        "nodes": [Node(name="talk", retrieval=Retrieval("lore", "", [Hit("oil", "Oil is dear.")]))],
        "tool_calls": [ToolCall(name="price", arguments={"item": "Oil", "count": "3"})],
    }  # fmt: skip
    return Turn(**usual | fields)


def verdicts(body, **fields):
    return judge(turn(**fields), parse_rules(f"[[rule]]\n{body}", "rules.toml"))


@pytest.mark.parametrize(
    ("kept", "broken", "fault"),
    [
        (
            'status = "Success"',
            'status = "pause_timed_out"',
            "the status is success, not pause_timed_out",
        ),
        (
            "max_ttft_ms = 120",
            "max_ttft_ms = 119.5",
            "the first token took 120 ms, over the budget of 119.5",
        ),
        (
            "max_duration_ms = 500",
            "max_duration_ms = 0",
            "the turn took 500 ms, over the budget of 0",
        ),
        (
            "max_prompt_tokens = 200",
            "max_prompt_tokens = 9",
            "the prompts held 200 tokens, over the budget of 9",
        ),
        (
            "max_output_tokens = 12",
            "max_output_tokens = 9",
            "12 tokens were generated, over the budget of 9",
        ),
        ('must_contain = "FIVE"', 'must_contain = ["five", "six"]', 'the answer lacks "six"'),
        ("must_not_contain = 5", 'must_not_contain = "Gold"', 'the answer contains "Gold"'),
        ("must_match = '^F'", "must_match = '^f'", "the answer does not match '^f'"),
        (r"must_not_match = '\d'", "must_not_match = 'g.ld'", "the answer matches 'g.ld'"),
        ('must_call = "price"', 'must_call = "sell"', "the tool sell was not called"),
        ('must_not_call = "sell"', 'must_not_call = "price"', "the tool price was called"),
        ('must_run = "talk"', 'must_run = "lore"', "the node lore did not run"),
        ('must_not_run = "lore"', 'must_not_run = "talk"', "the node talk ran"),
        (
            'must_retrieve = ["oil", "is DEAR"]',
            'must_retrieve = "key"',
            'the lore "key" was not retrieved',
        ),
        ('must_not_retrieve = "key"', 'must_not_retrieve = "oil"', 'the lore "oil" was retrieved'),
        (
            'must_call_with.price = { item = "oil", count = 3 }',
            'must_call_with.price.item = "rope"',
            'the tool price was called with {"item":"Oil","count":"3"}, not {"item":"rope"}',
        ),
        (
            'must_hold = ["var.mood=calm", "hits>0"]',
            'must_hold = "var.mood=angry"',
            'var.mood=angry does not hold: var.mood is "calm"',
        ),
    ],
)
def test_each_check_passes_and_fails(kept, broken, fault):
    assert [verdict.failures for verdict in verdicts(kept) + verdicts(broken)] == [[], [fault]]


def test_a_rule_can_demand_a_whole_recording():
    rule = "no_gaps = true\ndiagnostics = true"
    assert verdicts(rule)[0].passed
    (verdict,) = verdicts(rule, gaps=["overflow"], has_diagnostics=False)
    assert verdict.failures == ["a capture gap touched it (overflow)", "it has no diagnostics"]


def test_what_was_not_recorded_is_named_as_unchecked():
    rule = 'max_prompt_tokens = 1\nmust_not_run = "lore"'
    (verdict,) = verdicts(rule, prompt_tokens=None, has_diagnostics=False)
    assert (verdict.passed, verdict.unchecked) == (True, ["max_prompt_tokens", "must_not_run"])


@pytest.mark.parametrize(
    ("scope", "applies"),
    [
        ("agent = 7", True),
        ('agent = ["Maren", "barnaby"]', True),
        ('agent = "2:7"', True),
        ('agent = "1:7"', False),
        ('input_contains = ["price", "how much"]', True),
        ('input_contains = "price"', False),
        ('character = ["Maren", "BARNABY"]', True),
        ('character = "Maren"', False),
        ('tag = "build=41"', True),
        ("tag.build = 41", True),
        ('tag = ["build=41", "scene"]', False),
        ('where = ["ttft_ms>100", "var.mood=calm"]', True),
        ('where = "ttft_ms>500"', False),
    ],
)
def test_a_rule_applies_to_the_turns_that_it_names(scope, applies):
    assert len(verdicts(f"{scope}\nno_gaps = true")) == applies


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        ("", "it has no rules"),
        ("[[rule]", "is not TOML"),
        ("[[rule]]\nno_gaps =\u00a0true", "a no-break or wide space"),
        ("[[rule]]\nmust_contain = \u201cAye\u201d", "a curly quotation mark"),
        ("[[rule]]\rno_gaps = true", "LF or CRLF"),
        ("```toml\n[[rule]]\nno_gaps = true\n```", "remove the ``` lines"),
        ("max_ttft_ms = 5", "`max_ttft_ms` is outside any rule"),
        ("[[rules]]\nno_gaps = true", "`rules` is outside any rule"),
        ("[[rule]]\nname = 'x'", "rule 1: it checks nothing"),
        ("[[rule]]\nmax_ttft = 5", "did you mean max_ttft_ms?"),
        ("[[rule]]\nmax_ttft_ms = '5'", "`max_ttft_ms` takes a number"),
        ("[[rule]]\nmax_ttft_ms = nan", "max_ttft_ms"),
        ("[[rule]]\nmax_ttft_ms = true", "`max_ttft_ms` takes a number"),
        ("[[rule]]\nmax_ttft_ms = -1", "from 0 up"),
        ("[[rule]]\nno_gaps = 'yes'", "`no_gaps` takes true or false"),
        ('[[rule]]\nmust_match = "\\d"', "in 'single quotes'"),
        ('[[rule]]\nmust_not_match = "\\bAI\\b"', "in 'single quotes'"),
        ("[[rule]]\nmust_contain = ''", "must_contain"),
        ("[[rule]]\nstatus = 'ok'", '"ok" is not a status'),
        ("[[rule]]\nmust_match = '('", "is not a regular expression"),
        (f"[[rule]]\nmust_match = '{'(' * 2000}a{')' * 2000}'", "nested too deeply"),
        ("[[rule]]\nno_gaps = true\nwhere = 'ttft>5'", "rule 1: where 'ttft>5': there is no field"),
        ("[[rule]]\nno_gaps = true\nkind = 'chat'", "'chat' is not a kind; use dialogue"),
        ("[[rule]]\nmust_hold = 'calm'", "is not FIELD OP VALUE"),
        ("[[rule]]\nmust_not_find = 'typo'", '"typo" is not a finding'),
        ("[[rule]]\nno_gaps = true\nat_least = 95", 'write "95%" or 0.95'),
        ("[[rule]]\nname = 'a'\nno_gaps = true\n" * 2, "rule 2: an earlier rule is also named"),
    ],
    ids=lambda text: text[:40],
)
def test_a_faulty_file_is_refused_by_name(toml, complaint):
    with pytest.raises(FormatError) as refusal:
        parse_rules(toml, "rules.toml")
    assert str(refusal.value).startswith("rules.toml")
    assert complaint in str(refusal.value)


@pytest.mark.parametrize("written", ["0.955", '"95.5%"', '"95,5 %"', '"at least 95.5%"'])
def test_a_rate_is_written_in_any_usual_way(written):
    (rule,) = parse_rules(f"[[rule]]\nno_gaps = true\nat_least = {written}", "rules.toml")
    assert rule.at_least == pytest.approx(0.955)


def test_a_rule_can_forbid_findings():
    rules = parse_rules('[[rule]]\nmust_not_find = "no_hits"', "rules.toml")
    found = [Finding("cache_miss", "missed"), Finding("no_hits", "nothing")]
    assert judge(turn(), rules, found[:1])[0].passed
    assert judge(turn(), rules, found)[0].failures == ["it has the finding no_hits: nothing"]
    assert judge(turn(), rules)[0].unchecked == ["must_not_find"]


def test_a_condition_on_an_unknown_figure_is_unchecked():
    (verdict,) = verdicts('must_hold = "ttft_ms<500"', ttft_ms=None)
    assert (verdict.passed, verdict.unchecked) == (True, ["must_hold"])


def test_a_rule_reads_what_is_spoken_unless_it_asks_for_the_whole_text():
    fields = {"answer": "<think>I am an AI.</think>Aye.", "lines": [SpokenLine("", "Aye.")]}
    rule = "must_not_contain = 'an AI'\nmust_match = '^Aye'"
    assert verdicts(rule, **fields)[0].passed
    assert len(verdicts(f"{rule}\nwhole_text = true", **fields)[0].failures) == 2


def test_a_rule_on_a_character_reads_that_ones_lines_of_a_scene():
    lines = [SpokenLine("", "Five gold."), SpokenLine("Maren", "Too dear.")]
    rule = "must_not_contain = 'gold'\ncharacter = "
    assert verdicts(rule + "'maren'", lines=lines)[0].passed
    assert not verdicts(rule + "'Barnaby'", lines=lines)[0].passed


@pytest.mark.parametrize(
    ("scope", "kinds"),
    [
        ("", ["dialogue"]),
        ("kind = 'summary'", ["summary"]),
        ("kind = ['dialogue', 'Rating']", ["dialogue", "rating"]),
        ("kind = 'side'", ["summary", "rating"]),
        ("kind = 'any'", ["dialogue", "summary", "rating"]),
    ],
)
def test_a_side_call_is_judged_only_by_a_rule_that_asks(scope, kinds):
    rule = f"{scope}\nno_gaps = true"
    assert [
        kind for kind in ("dialogue", "summary", "rating") if verdicts(rule, kind=kind)
    ] == kinds


def test_a_side_call_is_read_whole():
    assert verdicts("kind = 'summary'\nmust_contain = 'gold'", kind="summary", lines=[])[0].passed
