import pytest

from tests.support.documents import as_unreal, document, saved
from tests.support.talk import ask, create, done, error, hello, m, token, turn
from tryll_protocol.agent_log.check import check_log
from tryll_protocol.agent_log.compare import compare_logs
from tryll_protocol.agent_log.model import AgentRow, Event, TurnRow
from tryll_protocol.agent_log.parse import read_log

GAP = {"t_ms": 0, "kind": "marker", "scope": "session", "type": "LogCaptureGap"}


def play(answer, request=3):
    return [*create(request - 1, 7), *turn(request, 7, answer)]


def unreal(*plays, **style):
    """Each play is a list of connections, and counts its epochs from 1."""
    logs = [document(*connections) for connections in plays]
    events, rows = [], {}
    for log in logs:
        if events:
            events.append(GAP | {"utc": events[-1]["utc"], "payload": {"reason": "paused"}})
        for row in log["turns"]:
            first = rows.get(row["turn"], {}).get("first_seq", row["first_seq"] + len(events))
            rows[row["turn"]] = row | {
                "first_seq": first,
                "last_seq": row["last_seq"] + len(events),
            }
        events += log["events"]
    events = [event | {"seq": seq} for seq, event in enumerate(events, 1)]
    whole = {
        "events": events,
        "turns": [*rows.values()],
        "agents": [{"agent_id": 7, "label": "Ann"}],
    }
    return saved(as_unreal(logs[0] | whole) | {"server": {}}, **style)


def read(data, kind):
    return [part for part in read_log([data], "log.json") if isinstance(part, kind)]


def answers(data):
    said = (event for event in read(data, Event) if event.type == "AnswerText")
    return [(event.turn, event.payload["text"]) for event in said]


@pytest.mark.parametrize("first", [[], [hello()]])
@pytest.mark.parametrize("second", [[], [hello()]])
@pytest.mark.parametrize("sort_keys", [False, True])
def test_two_plays_stay_apart(first, second, sort_keys):
    data = unreal([first + play("Rain")], [second + play("Fog")], sort_keys=sort_keys)
    assert answers(data) == [("1:7:3", "Rain"), ("2:7:3", "Fog")]
    one, two = read(data, TurnRow)
    assert one.last_seq < two.first_seq
    assert (one.status, two.status) == ("success", "success")
    agents = [(row.epoch, row.label, row.completed_turns) for row in read(data, AgentRow)]
    assert agents == [(1, "Ann", 1), (2, "Ann", 1)]
    report = check_log([data], "log.json")
    assert (report.turns.count, report.problems.count) == (2, 0)


def test_plays_that_reconnect_each_get_unused_epochs():
    data = unreal([play("a"), play("b")], [play("c", 9), play("d")], [play("e")])
    assert answers(data) == list(
        zip(["1:7:3", "2:7:3", "3:7:9", "4:7:3", "5:7:3"], "abcde", strict=True)
    )


def test_an_unfinished_turn_takes_nothing_from_the_next_play():
    data = unreal([[ask(3, 7, "?")]], [[ask(3, 7, "?"), error(3, 3004, 7)]], [turn(3, 7, "Fog")])
    assert [row.status for row in read(data, TurnRow)] == ["", "error", "success"]
    assert [event.epoch for event in read(data, Event) if event.is_gap] == [2, 3]


def test_a_pause_in_mid_play_parts_nothing():
    data = unreal([[ask(3, 7, "?"), token(3, 7, "Ra")]], [[token(3, 7, "in"), *turn(4, 7, "Fog")]])
    assert answers(data) == [("1:7:3", "Ra"), ("1:7:3", "in"), ("1:7:4", "Fog")]


def test_a_label_belongs_to_the_later_agents_that_have_no_row():
    log = document(play("a"), play("b"), play("c"))
    log["agents"] = [log["agents"][0] | {"label": "Ann"}, log["agents"][2] | {"label": "Bob"}]
    assert [row.label for row in read(saved(log), AgentRow)] == ["Ann", "Ann", "Bob"]


def with_other_requests(log):
    """As the plugins give them turns."""
    for event in log["events"]:
        if event.get("request_id") in (8, 9):
            id = event["turn"] = f"1:7:{event['request_id']}"
            log["turns"] = [row for row in log["turns"] if row["turn"] != id]
            row = {"turn": id, "first_seq": 1, "last_seq": event["seq"], "complete": False}
            log["turns"].append(row)
    return log


OTHERS = [
    m("ChangeAgentParamRequest", request_id=8, agent_id=7),
    m("Ack", request_id=8, agent_id=7),
    m("LoadDialogRequest", request_id=9, agent_id=7),
    error(9, 3001, 7),
]


def test_other_requests_are_no_turns():
    data = saved(with_other_requests(document([*play("Rain"), *OTHERS])))
    assert {event.turn for event in read(data, Event)} == {"", "1:7:3"}
    report = check_log([data], "log.json")
    assert (report.statuses, report.problems.count) == ({"success": 1}, 0)


def differences(ours, theirs):
    ours["exporter"]["tool"] = "tryll-capture"
    ours["capture"] |= {"state": "paused", "retention": {}}
    for row in ours["agents"]:
        row["completed_turns"] = 1
    found = compare_logs(lambda: read_log([saved(ours)], "a"), lambda: read_log([theirs], "b"))
    return [difference.path for difference in found]


def test_our_export_of_two_plays_equals_unreals():
    theirs = unreal([play("Rain")], [play("Fog")])
    assert differences(document([hello(), *play("Rain")], [hello(), *play("Fog")]), theirs) == []
    other = document([hello(), *play("Rain")], [hello(), *play("Sun")])
    assert differences(other, theirs) == ["events[10].payload.text"]


def test_our_export_equals_unitys():
    update = m("UpdateAgentVariablesRequest", request_id=4, agent_id=7)
    talk = [hello(), *create(2, 7), update, ask(3, 7, "?"), done(3, 7), *OTHERS]
    theirs = with_other_requests(document(talk))
    theirs["events"][3]["carrier_request_id"] = 3
    theirs["agents"][0]["label"] = "Ann"
    assert differences(document(talk), saved(theirs)) == []
