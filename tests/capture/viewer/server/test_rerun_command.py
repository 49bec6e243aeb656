import shlex
import sys

import pytest

from tryll_capture.viewer.server.rerun_command import powershell_quoted, replacements, rerun_command

OLD = "You are Odile. Be kind.\nSell rope.\nNever lie."


@pytest.mark.parametrize(
    "new",
    [
        OLD.replace("kind", "rude"),
        OLD.replace("rope.", "rope.\nSell oil."),
        f"Listen!\n{OLD}",
        OLD.replace("Sell rope.", ""),
        OLD.replace("kind", "curt").replace("lie", "tell"),
        "You are Odile. Sleep.",
    ],
)
def test_the_replacements_turn_the_old_words_into_the_new(new):
    text = OLD
    for old, replacement in replacements(OLD, new):
        text = text.replace(old, replacement)
    assert text.split() == new.split()


def test_a_users_text_stays_one_argument(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    new = 'It\'s `id` $(id) "so"; & more.'
    words = shlex.split(rerun_command(["my games"], [("Be kind.", new)]))
    assert words[2:6] == ["my games", "--replace", "Be kind.", new]
    assert rerun_command([], [("Be kind.", "Be \x1b[201~.")]) == rerun_command([], []) == ""
    assert powershell_quoted("It\u2019s $x's") == "'It\u2019\u2019s $x''s'"
