import pytest

from tryll_protocol.providers.reasoning import split_reasoning


@pytest.mark.parametrize(
    "text",
    [
        "<think>Hide it.</think>\n\nI cannot say.",
        "Hide it.\n</think>\nI cannot say.",
        "<Thinking>\nHide it.\n</Thinking>I cannot say.",
        "I cannot <thought>Hide it.</thought>say.",
        "I cannot say.\n<think>Hide it.",
        "<think>Hide it.</think>I cannot say.</think>",
        "[THINK]Hide it.[/THINK]I cannot say.",
        "◁think▷Hide it.◁/think▷I cannot say.",
        "<|channel>thought\nHide it.<channel|>I cannot say.",
        "<|channel|>analysis<|message|>Hide it.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>I cannot say.",
    ],
)
def test_reasoning_is_told_from_the_answer(text):
    assert split_reasoning(text) == ("Hide it.", "I cannot say.")


@pytest.mark.parametrize(
    "text", ["", " I think 2 < 3. ", "[thinks] Aye.", "Write `<think>` first."]
)
def test_an_answer_without_reasoning_is_left_as_it_is(text):
    assert split_reasoning(text) == ("", text)


def test_empty_cut_and_repeated_reasoning():
    assert split_reasoning("<think>\n\n</think>\n\nAye.") == ("", "Aye.")
    assert split_reasoning("<think>He asks for") == ("He asks for", "")
    assert split_reasoning("<think>A</think>Aye. <think>B</think>Go.") == ("A\n\nB", "Aye. Go.")
