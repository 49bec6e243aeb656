"""The simulated game's recording, said again to a simulated server with and without a change."""

import json
from functools import partial
from xml.etree import ElementTree

import anyio
import pytest

from tests.support import talk
from tests.support.command import cli, cli_json
from tests.support.journals import write_journal
from tests.support.rig import Rig
from tests.support.simulation import simulating
from tryll_capture.demo.game import play
from tryll_capture.demo.story import CAST, cast_with
from tryll_capture.journal.write import records

SPEED = 4


@pytest.fixture(scope="module")
def playtest(tmp_path_factory):
    with simulating(speed=SPEED) as url, Rig(tmp_path_factory.mktemp("playtest")) as rig:

        async def label(agent_id, name):
            await anyio.to_thread.run_sync(
                partial(rig.command, "label", agent=str(agent_id), text=name)
            )

        rig.upstream = url
        anyio.run(partial(play, rig.start().listen, think_s=0, on_agent=label))
        rig.stop()
    return rig.journal


def rerun(source, output, *flags, cast=CAST, speed=0, expect=0):
    with simulating(speed=speed, cast=cast) as url:
        return cli("rerun", source, "--upstream", url, "-o", output, *flags, expect=expect).stderr


def regressions(comparison):
    return [pair for pair in comparison["pairs"] if pair["verdict"] == "regressed"]


def test_an_unchanged_server_gives_no_regression(playtest, tmp_path):
    said = rerun(playtest, output := tmp_path / "rerun.json", "--samples", 2)
    assert "the agent was busy" in said
    assert "record and rerun with --project" in said
    assert "2 times each: about" in said
    cli("check", output)
    comparison = cli_json("compare", playtest, output, "--json")
    assert {pair["verdict"] for pair in comparison["pairs"]} == {"same", "changed"}
    assert {len(pair["after"]["turns"]) for pair in comparison["pairs"]} == {2}
    assert (len(comparison["only_before"]), comparison["only_after"]) == (1, [])
    sent = {event["type"] for event in json.loads(output.read_bytes())["events"]}
    assert "UpdateAgentVariablesRequest" in sent
    assert "DownloadModelRequest" not in sent


def test_lost_lore_is_found_and_named(playtest, tmp_path):
    output, junit = tmp_path / "rerun.json", tmp_path / "results.xml"
    rerun(playtest, output, "--character", "maren", cast=cast_with("Maren", threshold=0.01))
    found = regressions(cli_json("compare", playtest, output, "--json", "--junit", junit, expect=1))
    assert {(pair["character"], pair["difference"]["kind"]) for pair in found} == {
        ("Maren", "lore")
    }
    assert all("no_hits" in pair["reasons"][0] for pair in found)
    assert int(ElementTree.parse(junit).getroot().get("failures")) >= len(found)


def test_a_lost_tool_call_is_found(playtest, tmp_path):
    cast = cast_with("Brannock", ignored_tools=("check_stock",))
    rerun(playtest, output := tmp_path / "rerun.json", "--character", "Brannock", cast=cast)
    shown = cli("compare", playtest, output, expect=1).stdout
    assert shown.startswith("REGRESSED Brannock")
    assert "now does not call check_stock" in shown


def test_a_slower_server_is_found(tmp_path):
    """The recorded times are made up, so that no load on this machine can hide the change."""
    quick = {"duration_s": 0.002, "time_to_first_token_ms": 1}
    name = {"name": "name", "value_type": "VarString", "value": {"v": "Maren"}}
    steps = [talk.session(), talk.create(2, 7, variables=[name], enable_diagnostics=True)]
    for request in range(3, 10):
        steps += [
            talk.ask(request, 7, "Hi"),
            talk.token(request, 7, "Aye"),
            talk.done(request, 7, quick),
        ]
    journal = write_journal(tmp_path / "quick.db", steps)
    rerun(
        journal, output := tmp_path / "rerun.json", cast=cast_with("Maren", slowdown=2), speed=SPEED
    )
    comparison = cli_json("compare", journal, output, "--json", expect=1)
    ttft = comparison["characters"][0]["figures"][0]
    assert (ttft["name"], ttft["verdict"], regressions(comparison)) == ("ttft_ms", "regressed", [])


def test_what_cannot_be_said_again_is_named(tmp_path):
    shopping = next(
        line.says for npc in CAST if npc.name == "Brannock" for line in npc.lines if line.call
    )
    name = {"name": "name", "value_type": "VarString", "value": {"v": "Brannock"}}
    steps = [
        talk.session(),
        talk.create(2, 7, variables=[name]),
        *(
            talk.m("SaveDialogRequest", request_id=3, agent_id=7),
            talk.m("DeleteModelRequest", request_id=4),
        ),
        *(talk.ask(5, 7, "<text 1>"), talk.done(5, 7)),
        *(
            talk.ask(6, 7, "Cut"),
            records.Pause(),
            talk.token(6, 7, "Hm"),
            records.Resume(),
            talk.done(6, 7),
        ),
        *(talk.ask(7, 7, shopping), talk.done(7, 7)),
        talk.turn(8, 9, "I was never created."),
    ]
    output = tmp_path / "rerun.json"
    said = rerun(
        write_journal(tmp_path / "old.db", steps), output, "--model", "big-8b", "--samples", 1
    )
    assert "Skipping 1:7:5: it is not whole" in said
    assert "Skipping 1:7:6: a capture gap touched it." in said
    assert "Skipping 1:9:8: its agent's creation is not recorded in full." in said
    assert "1:7:7 was cancelled: it called check_stock, for which no result is recorded" in said
    requests = [e for e in json.loads(output.read_bytes())["events"] if e.get("dir") == "out"]
    stems = [event["type"].removesuffix("Request") for event in requests]
    assert stems == ["CreateSession", "CreateAgent", "SendMessage", "Cancel"]
    assert requests[1]["payload"]["default_model_name"] == "big-8b"


def test_a_newer_recording_defines_the_character(tmp_path):
    def recording(file, node, mood):
        variables = [{"name": "mood", "value_type": "VarString", "value": {"v": mood}}]
        creation = talk.create(2, 7, graph={"nodes": [{"name": node}]}, variables=variables)
        steps = [talk.session(), creation, records.Label("7", "Maren"), talk.turn(3, 7, "Aye")]
        return write_journal(tmp_path / file, steps)

    old, newer = recording("old.db", "talk", "angry"), recording("new.db", "muse", "calm")
    flags = ("--definitions-from", newer, "--replace", "angry", "furious")
    said = rerun(old, output := tmp_path / "rerun.json", *flags)
    assert "Maren: graph.nodes.muse: (none) ->" in said
    events = json.loads(output.read_bytes())["events"]
    created = next(event["payload"] for event in events if event["type"] == "CreateAgentRequest")
    assert created["graph"]["nodes"][0]["name"] == "muse"
    assert created["variables"][0]["value"] == {"v": "furious"}


def test_a_server_that_is_down_leaves_the_output_alone(playtest, tmp_path):
    with simulating() as url:
        pass
    (output := tmp_path / "rerun.json").write_text("earlier")
    said = cli("rerun", playtest, "--upstream", url, "-o", output, expect=2).stderr
    assert f"cannot reach the server at {url}" in said
    assert output.read_text() == "earlier"


def test_a_name_in_one_recording_serves_for_both(tmp_path):
    steps = [talk.opening(), talk.turn(3, 7, "Aye")]
    named = write_journal(tmp_path / "a.db", [steps, records.Label("7", "Maren")])
    (pair,) = cli_json("compare", named, write_journal(tmp_path / "b.db", steps), "--json")["pairs"]
    assert (pair["character"], pair["verdict"]) == ("Maren", "same")


def test_recordings_with_nothing_in_common_cannot_be_compared(playtest, tmp_path):
    other = write_journal(tmp_path / "other.db", [talk.opening(), talk.turn(3, 7, "Aye")])
    assert "no turn of B" in cli("compare", playtest, other, expect=2).stderr
    assert "which is an input" in cli("compare", playtest, other, "--html", other, expect=2).stderr
