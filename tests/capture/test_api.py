import subprocess
import sys
from datetime import date

import pytest

import tryll_capture
from tests.support import scenes
from tests.support.journals import exported, write_journal
from tests.support.talk import ask, done
from tryll_capture.journal.write import records


@pytest.fixture
def journal(tmp_path):
    steps = [scenes.shop(), scenes.sale(result="ask wren@example.com"), scenes.waiting(5)]
    return write_journal(tmp_path / "j.db", [steps, records.Score("1:7:3", 0.5)])


def test_turns_are_projected_even_after_the_recording_is_closed(journal, tmp_path):
    (file := tmp_path / "log.json").write_bytes(exported(journal))
    (rules := tmp_path / "rules.toml").write_text("[[rule]]\nmust_call = 'price'", "utf-8")
    with tryll_capture.open(str(file)) as recording:
        sold, stuck = recording.turns(agent=7)
        assert list(recording.actions()) == sold.actions() + stuck.actions()
    assert (sold.is_successful, sold.score, stuck.is_successful, stuck.score) == (
        True,
        0.5,
        False,
        None,
    )
    assert sold.turn_trace(tryll_capture.load_rules(rules))["verifier_results"][0]["passed"]
    assert sold.execution_trace()["outputs"]["data"]["answer"] == "Five gold."
    assert sold.readback()[-1]["entry"] == "model_message"
    assert sold.format_for_reflection().endswith("Evaluation:\nScore: 0.500\nFeedback: \n")


def test_a_redacted_turn_is_a_copy(journal):
    with tryll_capture.open(journal=journal) as recording:
        turn = recording.turn("1:7:3")
    assert "wren@" not in repr(turn.redacted())
    assert "rope" not in turn.redacted("rope").input
    assert "Five" not in repr(turn.redacted(all_text=True))
    assert turn.tool_calls[0].result == "ask wren@example.com"


def test_a_password_goes_from_the_input_when_a_later_call_names_it(tmp_path):
    steps = [scenes.shop(), ask(3, 7, "tr0ub4dor"), scenes.calls(3, password="tr0ub4dor")]
    with tryll_capture.open(journal=write_journal(tmp_path / "j.db", steps)) as recording:
        assert recording.turn("1:7:3").redacted().input == "<redacted>"


def test_a_password_that_an_earlier_turn_named_goes_even_after_closing(tmp_path):
    naming = [ask(3, 7, "Log me in"), scenes.calls(3, password="tr0ub4dor"), done(3, 7)]
    steps = [
        scenes.shop(),
        naming,
        "hangup",
        scenes.shop(),
        scenes.chat(4, "Is it tr0ub4dor?", "Y"),
    ]
    with tryll_capture.open(journal=write_journal(tmp_path / "j.db", steps)) as recording:
        turn = recording.turn("2:7:4")
    assert turn.redacted().input == "Is it <redacted>?"
    assert "tr0ub4dor" not in repr(turn.redacted().events())


def test_several_recordings_give_turns_rows_figures_and_events(journal, tmp_path):
    named = [records.Label("7", "Maren"), records.Tag({"build": "42"})]
    other = write_journal(tmp_path / "k.db", [scenes.shop(), named, scenes.chat(9, "Hi", "Ho")])
    with tryll_capture.open(journal, other) as recording:
        assert (recording.characters(), recording.unreadable) == (["Maren"], [])
        (stuck,) = recording.turns(character="maren", finding="any", since=date(2020, 1, 1))
        (tagged,) = recording.turns(tag={"build": 42}, where="input=hi")
        rows, groups = recording.rows(), recording.stats("tag:build")
        heard = [e["payload"].get("text") for e in recording.events(tag="build=42") if "turn" in e]
        with pytest.raises(TypeError, match="did you mean 'character'"):
            recording.turns(charcter="Maren")
    assert [finding.kind for finding in stuck.findings] == ["stuck"]
    assert (tagged.recording, heard) == (other.as_posix(), ["Hi", "Ho", None])
    assert [event["type"] for event in tagged.events()][-1] == "TurnComplete"
    assert [row["tag.build"] for row in rows] == [None, "42", None]
    assert {group["key"]: group["turns"] for group in groups} == {"": 2, "42": 1}


def test_failures_are_tryll_errors(journal, tmp_path):
    with pytest.raises(tryll_capture.TryllError, match="cannot read"):
        tryll_capture.open(tmp_path / "missing.json")
    with tryll_capture.open(journal=journal) as recording:
        with pytest.raises(tryll_capture.TryllError, match="no turn"):
            recording.turn("1:7:99")
        unread = recording.turns()
    with pytest.raises(tryll_capture.TryllError, match="closed"):
        next(unread)


def test_importing_the_package_loads_nothing_else():
    probe = "import sys, tryll_capture; print([name for name in sys.modules if 'tryll' in name])"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True)
    assert loaded.strip() == "['tryll_capture']"
