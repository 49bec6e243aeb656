"""`--definitions-from` on requests in the shapes that games send, as they are read."""

import pytest

from tests.support.game_talk import one_piece, played, scene, townsfolk
from tryll_capture.recordings.several import open_recordings
from tryll_capture.rerun.changes import Cast, Changes
from tryll_capture.settings import Settings
from tryll_protocol.resending.rerun import line_of

OLD = ["Have you a room?", "What is for supper?", "Is the road safe?", "Good night."]
NEW = ["Any news?", "Who rules here?", "Where is the ferry?", "Farewell."]

GAMES = {
    "scene": lambda nature, lines: scene(f"You are Wenna, {nature}. Be brief.", lines),
    "townsfolk": lambda nature, lines: townsfolk(
        f"You are {{a}}, {nature}. You are talking to {{b}} at {{n}} o'clock.", "{a} to {b}:", lines
    ),
    "one piece": lambda nature, lines: one_piece(
        f"You are {{name}}, {nature}.\nThe talk so far:\n{{talk}}\nAnswer now.",
        "Wenna",
        "Ilsa",
        lines,
    ),
}


@pytest.mark.parametrize("name", GAMES)
def test_only_the_persona_changes(tmp_path, name):
    game = GAMES[name]
    before = played(*game("a kind innkeeper", OLD)).journal(tmp_path)
    after = played(*game("a rude pirate", NEW)).journal(tmp_path)
    with open_recordings([before], Settings()) as old, open_recordings([after], Settings()) as new:
        changes = Changes(casts=(Cast(old), Cast(new)))
        lines = [line_of(turn, {}) for turn in old.turns()]
        edited = [changes.edit_line(line, "dialogue") for line in lines]
    assert edited == [True] * 4, list(changes.notes)
    sent = [line.exchanges[0].request["messages"] for line in lines]
    assert sent == [messages for messages, _ in game("a rude pirate", OLD)], list(changes.notes)
