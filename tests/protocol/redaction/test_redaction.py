import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import json as msgspec_json
from msgspec.structs import replace

from tests.support.talk import ask, create, done, error, events_of, m, node_event, opening, token
from tryll_protocol.agent_log.model import AgentRow
from tryll_protocol.errors import FormatError
from tryll_protocol.redaction import known, streams
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.redaction.scout import named_secrets
from tryll_protocol.secrets import find

# Built from parts, so that secret scanners leave this file alone.
KEY = "sk-" + "proj-Zq81xWv7Kd03LmNp55Ty"
JWT = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIB\nabc\n-----END RSA PRIVATE KEY-----"


def redacted(messages, *patterns, all_text=False):
    events = Redactor(patterns, all_text=all_text).events(events_of(messages))
    return sorted(events, key=lambda event: event.seq)


def dump(events):
    return msgspec_json.encode(events).decode()


def spoken(events):
    return [event.payload["text"] for event in events if event.type == "AnswerText"]


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("use @ now", KEY),
        ("K=@", KEY),
        ("(@)", "ghp_" + "a1B2" * 9),
        ("@.", "hf_" + "abcdEFGH" * 4),
        ("@", "github_pat_" + "11AAAA0_" + "b" * 30),
        ("@", "sk_live_" + "4eC39HqLyjWD"),
        ("@", "AKIA" + "IOSFODNN7EXAMPLE"),
        ("鍵は@です", KEY),
        ('said {"a":"x\\n@"', KEY),
        ("session @ ended", JWT),
        ("before @ after", PEM),
        ("PASSWORD=@", "x"),
        ("run --token=@ --fast", "x"),
        ("run --password @ --fast", "hunter"),
        ("OPENAI_API_KEY=@", "abc"),
        ("STEAM_TOKEN=@", "abc"),
        ("clientSecret = '@'", "two words"),
        ('got {"api_key":"@","n":1} back', "abc"),
        ('got {\\"api_key\\": \\"@\\"} back', "abc"),
        ("Authorization: Bearer @", "abc"),
        ("Authorization: Basic @", "dXNlcjpwdw=="),
        ("send Bearer @.", "abc123def"),
        ("My password is @, keep it", "hunter2!"),
        ("my forum password is @ which is weak", "marmalade"),
        ("the API key is @", "abc"),
        ("password: @", "p&ss,word"),
        ("Server=db;Pwd=@;Port=1", "x9"),
        ("https://example.com/?a=1&access_token=@&b=2", "abc"),
        ("wss://@<at>localhost/ws", "ann:pw"),
        ("log in with password @ please", "hunter2"),
        ("<password>@</password>", "abc"),
        ("Password for ann: @", "abc"),
        ("Token @", "0123456789abcdef"),
        ("secret_token=@", "abc"),
        ("SECRET_KEY_BASE=@", "abc"),
        ("C:\\Users\\@", "Ann Lee"),
        ("quest_token=@", "9f8a7b6c5d4e"),
        ("write to @.", "zoë.o'neil+npc@mail.example.co.uk"),
        ("C:\\Users\\@\\AppData\\x.gguf", "Zoë van Dam"),
        ("at c:\\\\users\\\\@\\\\x", "ann"),
        ("C:/Users/@ is missing", "ann"),
        ("see /home/@ and /tmp/x", "ann"),
        ("file:///Users/@/Library", "ann.lee"),
        ("open?path=C%3A%5CUsers%5C@%5Cx", "Ann%20Lee"),
        ("/usr/home/@/x", "ann"),
        ("token: @", "abc123"),
        ("user=ann pass=@", "hunter2"),
        ("my pw is @", "hunter2"),
        ("the password's @", "hunter2"),
        ("password - @", "hunter2"),
        ("Password:\n@", "hunter2"),
        ("password\t@", "hunter2"),
        ("OPENAI_KEY=@", "abcdefg"),
        ("https://example.com/a?sv=1&sig=@&se=2", "AbCdEf123456789%2Fxyz"),
        ("curl -s -u @ https://example.com", "ann:hunter2"),
        ("@", "SG." + "abcdefghijklmnopqrstuv.abcdefghijklmnopqrstuvwxyz"),
        ("@", "123456789:" + "AA" + "b1" * 17),
        ('["login","--password","@"]', "abc"),
        ('{"headers":[["X-Api-Key","@"]]}', "abc"),
        ('{"Name":"password","Value":"@"}', "abc"),
    ],
)
def test_a_secret_goes_and_the_words_around_it_stay(template, secret):
    def fill(value):
        return template.replace("@", value).replace("<at>", "@")

    assert Redactor().text(fill(secret)) == fill("<redacted>")
    assert Redactor().text(fill("<redacted>")) == fill("<redacted>")


@pytest.mark.parametrize(
    "text",
    [
        "secret_door=north",
        "SECRET_DOOR=north MAX_TOKENS=256, the password opens door 12",
        "quest_token=gold door_key=iron_key_01 max_tokens=256 has_password=true",
        "Take this token: it opens the gate. The secret is out. The key: under the mat.",
        "I am the bearer of bad news, and the Bearer approaches.",
        "The password is wrong. The password is hidden in the well.",
        "A task-management-system for the desk-organiser-guild",
        "SK_MannequinSkeleton and sk_iron_gate_door",
        "Meet me @ dawn, @guard, with model@v1.2",
        "/Game/Maps/home/kitchen and https://example.com/users/12",
        "C:\\Users\\Public\\Games",
        "Assets/Hero@Walk.fbx and icon@2x.png",
        "A cupbearer extraordinaire, and the Bearer understandably fled.",
        "has_password=yes knows_password=1 item_key=sword01x secret_ending_id=ending02",
        "Ask for the password:\nGuards expect it.",
        '["password", "rope", "token", "lamp"]',
        '{ "secret_door": "north",  "tokens": 3 }',
    ],
)
def test_ordinary_game_text_survives(text):
    redactor = Redactor()
    assert redactor.text(text) == text
    assert redactor.summary() == "Found nothing to redact."


@pytest.mark.parametrize(
    "unit",
    ["a", "a.", "a@", "eyJ-", "\\neyJ", "sk_", "token=", "a_key=", 'pwd=\\"', "pwd=\\", "://",
     "bearer ", "/Users/a ", "-----BEGIN PRIVATE KEY", "a'", " ", "1", "key is ", "bearer .....",
     "curl ", "%5Cusers%5C", "pwd:\n", "密码", "password a ", "\x1b[1m", "%20", "<b ",
     "\\", "a1 is ", "01 ", "+1 ", "4111 ", "(0", "1-"],
)  # fmt: skip
def test_a_long_repetitive_text_is_read_in_one_pass(unit):
    """A quadratic pattern would take hours here, and meet the suite's time-out."""
    text = "@ key users " + unit * (300_000 // len(unit))
    assert Redactor().text(text).startswith("@ key users ")


@given(st.lists(st.integers(0, 60), max_size=12))
def test_a_streamed_secret_goes_however_it_was_cut(cuts):
    text = f"Use {KEY} or ann@example.com, friend"
    edges = [0, *sorted(cuts), len(text)]
    pieces = [text[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    said = spoken(redacted([ask(3, 7, "?"), *(token(3, 7, p) for p in pieces), done(3, 7)]))
    assert "".join(said) == "Use <redacted> or <redacted>, friend"
    assert len(said) == len(pieces)


def test_audio_and_other_agents_between_the_tokens_do_not_hide_it():
    audio = m("TtsAudioFrame", request_id=3, agent_id=7, pcm=b"\0\0")
    talk = [token(3, 7, KEY[:5]), audio, token(4, 8, " Hi "), token(3, 7, KEY[5:])]
    assert spoken(redacted(talk)) == ["<redacted>", " Hi ", ""]


@pytest.mark.parametrize(
    ("before", "after", "left"),
    [(KEY[:6], KEY[9:], ["<redacted>", ""]), ("word", KEY, ["word", "<redacted>"])],
)
def test_a_gap_does_not_hide_it(before, after, left):
    first, marker, last = events_of([token(3, 7, before), m("x"), token(3, 7, after)])
    gap = replace(marker, kind="marker", type="LogCaptureGap", payload={"reason": "paused"})
    assert spoken(Redactor().events([first, gap, last])) == left


def test_drafts_that_end_in_half_a_secret_lose_it_too():
    drafts = [token(3, 7, f"Use {KEY}"[:size], is_delta=False) for size in (3, 9, 14, 99)]
    assert spoken(redacted(drafts)) == ["Use", *["Use <redacted>"] * 3]


def test_partial_transcripts_are_drafts():
    heard = [m("WireTranscriptUpdate", voice_input_id=1, text=t) for t in ("ann@ex", "ann@ex.org")]
    assert [event.payload["text"] for event in redacted(heard)] == ["<redacted>"] * 2


def test_an_endless_turn_is_released_in_parts_with_no_secret_let_through(monkeypatch):
    monkeypatch.setattr(streams, "MAX_HELD", 700_000)
    events = events_of([token(3, 7, letter) for letter in f"{KEY} " * 150])
    source = iter(events)
    output = Redactor().events(source)
    first = next(output)
    assert source.__length_hint__() > len(events) / 2
    assert "".join(spoken([first, *output])) == "<redacted> " * 150


def test_every_depth():
    arguments = json.dumps({"to": "ann@example.com", "auth": {"pin": 1234}, KEY: [f"\n{KEY}"]})
    prompt = [{"role": "user", "content": KEY, "tool_calls": [{"arguments_json": arguments}]}]
    variables = [
        {"name": "apiKey", "value_type": "VarString", "value": {"v": "swordfish"}},
        {"name": "password", "value_type": "VarInt", "value": {"v": 4321}},
    ]
    events = redacted(
        [
            m("ConnectionReady", exe_path="C:\\Users\\ann\\tryll.exe"),
            *create(2, 7, variables=variables),
            node_event(3, 7, "tool_call", arguments_json=arguments, access_token="abc"),
            error(3, 4001, 7, f"bad key {KEY}"),
            done(3, 7, {"nodes": [{"diagnostics": {"input": {"prompt": prompt}}}]}),
            m("QuestLog", tokens=[{"password": "abc", "note": "it was swordfish"}]),
        ]
    )
    for secret in (KEY, "ann", "1234", "4321", "swordfish", "abc"):
        assert secret not in dump(events)
    assert json.loads(events[3].payload["kv_pairs"][0]["value"]) == {
        "to": "<redacted>",
        "auth": {"pin": "<redacted>"},
        "<redacted>": ["\n<redacted>"],
    }


def test_reading_ahead_finds_a_secret_that_is_named_only_later_and_counts_nothing_twice():
    login = node_event(3, 7, "tool_call", arguments_json='{"password": "tr0ub4dor"}')
    events, redactor = events_of([ask(3, 7, "It is tr0ub4dor."), login]), Redactor()
    redactor.learn(events)
    assert "tr0ub4dor" not in dump(list(redactor.events(events)))
    assert redactor.summary() == "Redacted 2 passwords."


@pytest.mark.parametrize("others", [0, 200])
def test_a_remembered_secret_goes_however_it_is_spelled(others):
    redactor = Redactor()
    assert redactor.text("It is p@ss 1234.") == "It is p@ss 1234."
    named = [ask(3, 7, f"password=other{n:03}") for n in range(others)]
    redactor.remember(named_secrets(events_of([ask(3, 7, "pwd='p@ss 1234'"), *named])))
    for spelling in ("p@ss 1234", "p%40ss%201234", "p@ss \x1b[1m1234"):
        assert redactor.text(f"It is {spelling}.") == "It is <redacted>."


def test_a_repeated_prompt_is_searched_once(monkeypatch):
    searched, redactor = [], Redactor()
    monkeypatch.setattr(find, "_in_line", lambda line: searched.append(line) or [])
    for lore in ("Tides turn at six.", "Rope costs two."):
        redactor.text(f"You row the night ferry.\n{lore}")
    assert searched == ["You row the night ferry.", "Tides turn at six.", "Rope costs two."]


def test_a_token_of_the_story_is_not_hunted_through_the_dialogue():
    given = node_event(3, 7, "tool_call", arguments_json='{"token": "medallion", "secret": 3}')
    call, said = redacted([given, token(3, 7, "Keep the medallion.")])
    assert call.payload["kv_pairs"][0]["value"] == '{"token":"<redacted>","secret":3}'
    assert said.payload["text"] == "Keep the medallion."


def test_a_flag_about_a_password_keeps_its_value():
    flag = {"name": "knowsPassword", "value_type": "VarInt", "value": {"v": 1}}
    request, _ = redacted(create(2, 7, variables=[flag]))
    assert request.payload["variables"][0]["value"] == {"v": 1}


def test_a_key_given_twice_hides_nothing():
    assert Redactor().text(f'{{"a": "{KEY}", "a": 1}}') == '{"a":1}'


def test_keys_that_become_the_same_both_stay():
    (event,) = redacted([m("Scores", **{"ann@example.com": 1, "bob@example.com": 2})])
    assert list(event.payload.values()) == [1, 2]


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("Kraken", {"boss": "<redacted>", "card": 41111}),
        (r"\d{5}", {"boss": "Kraken", "card": "<redacted>"}),
        ('"boss": "K', {"redacted": "<redacted>"}),
    ],
)
def test_a_users_pattern_leaves_json_valid(pattern, left):
    assert json.loads(Redactor([pattern]).text('{"boss": "Kraken", "card": 41111}')) == left


def test_a_greedy_pattern_leaves_the_formats_own_words():
    (event,) = redacted([done(3, 7, status="Cancelled")], r"\w*")
    assert event.payload["status"] == "Cancelled"


def test_a_bad_pattern_is_named():
    with pytest.raises(FormatError, match=r"pattern 'a\(' is not a regular expression"):
        Redactor(["a("])


def test_the_summary_counts_by_kind():
    redactor = Redactor(["Kraken"])
    redactor.text(f"{KEY} a@b.org c@d.org")
    assert redactor.agent(AgentRow(agent_id=1, label="The Kraken")).label == "The <redacted>"
    assert redactor.summary() == (
        "Redacted 1 API key, 2 e-mail addresses, 1 match of your patterns."
    )


def test_the_events_given_are_left_as_they_were():
    events = events_of([ask(3, 7, KEY), token(3, 7, KEY), done(3, 7, {"note": KEY})])
    before = dump(events)
    assert KEY not in dump(list(Redactor(all_text=True).events(events)))
    assert dump(events) == before


def test_all_text_keeps_only_what_is_known_to_be_structure():
    arguments = json.dumps({"name": "lore", "count": 3, "more lore": ["lore"]})
    inner = {
        "input": {"prompt": [{"role": "user", "content": "lore?"}]},
        "output": {"results": [{"id": "doc_1", "text": "lore", "distance": 0.2}], "new": "lore"},
        "parameters": {"model_name": "Tiny 1B (Q4)", "template": "lore", "mode": "some lore"},
    }
    diagnostics = {
        "status": "success",
        "duration_s": 0.5,
        "tool_calls": [{"name": "give", "params": {"name": "lore", "count": "3"}}],
        "nodes": [{"_type": "GenerateNode", "name": "talk", "diagnostics": inner}],
        "interaction": {"components": [{"arg.id": "lore", "chunks[000].distance": "0.2"}]},
    }
    variable = {"name": "status", "value_type": "VarString", "value": {"v": "lore"}}
    events = redacted(
        [
            *opening(),
            *create(3, 8, variables=[variable]),
            ask(4, 7, "lore?"),
            node_event(4, 7, "tool_call", tool_name="give", arguments_json=arguments, new="lore"),
            token(4, 7, "lo"),
            token(4, 7, "re"),
            done(4, 7, diagnostics),
            m("QuestLog", name="lore", status="lore", gold=5),
        ],
        all_text=True,
    )
    assert "lore" not in dump(events)
    kept = events[-2].payload["debug_info"]
    (node,) = kept["nodes"]
    assert (kept["status"], kept["duration_s"], node["name"]) == ("success", 0.5, "talk")
    assert kept["tool_calls"] == [{"name": "give", "params": {"name": "<text 2>", "count": "3"}}]
    assert node["diagnostics"]["parameters"]["model_name"] == "Tiny 1B (Q4)"
    assert node["diagnostics"]["input"]["prompt"] == [
        {"role": "user", "content": events[-6].payload["text"]}
    ]
    assert json.loads(events[-5].payload["kv_pairs"][1]["value"])["count"] == 3
    assert spoken(events) == ["<text 2>", ""]


def test_the_secret_that_was_named_longest_ago_is_forgotten_first(monkeypatch):
    monkeypatch.setattr(known, "MAX_REMEMBERED", 2)
    redactor = Redactor()
    for value in ("first1", "second2", "first1", "third3"):
        redactor.remember([known.Secret("password", value)])
    assert redactor.text("first1 second2 third3") == "<redacted> second2 <redacted>"


@pytest.mark.parametrize("all_text", [False, True])
def test_what_was_read_from_a_call_is_redacted_like_the_call(all_text):
    reading = {
        "kind": "dialogue",
        "conversation": "1:7:3",
        "follows": "1:7:3",
        "addresser": "ann@example.com",
        "definition": "9f8a7b6c",
        "speaker": "ann@example.com",
        "said": [{"speaker": "ann@example.com", "text": f"Use {KEY}"}],
        "commands": [{"name": "pay", "arguments_json": '{"to":"ann@example.com"}', "result": KEY}],
        "how": {"speaker": "the prompt's last label"},
    }
    (event,) = redacted([done(4, 7, {"reading": reading})], all_text=all_text)
    shown = event.payload["debug_info"]["reading"]
    assert "ann" not in dump(shown)
    assert KEY not in dump(shown)
    for key in ("kind", "conversation", "follows", "definition", "how"):
        assert shown[key] == reading[key]
    assert shown["said"][0]["text"] == ("<text 1>" if all_text else "Use <redacted>")
