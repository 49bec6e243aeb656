"""Reasoning that a model wrote into its answer, where a server has not taken it out."""

import re

_TAGS = "(?:think|thinking|thought|thoughts|reasoning|seed:think)"
# How reasoning begins and ends, for each family of models.
_MARKS = (
    (f"<{_TAGS}>", f"</{_TAGS}>"),
    (r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    ("◁think▷", "◁/think▷"),  # Kimi
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    (  # gpt-oss
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>",
        r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>",
    ),
)
_OPENING = "|".join(opening for opening, _ in _MARKS)
_CLOSING = "|".join(closing for _, closing in _MARKS)
_MARK = re.compile(f"(?P<opening>{_OPENING})|{_CLOSING}", re.IGNORECASE)
_QUOTES = ("``", '""', "''", "“”")


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning in `text`, and the rest. A text with no marks comes back as it is.

    The opening mark may be missing, since some templates put it in the prompt. So may the closing
    one, in an answer that was cut. Marks around nothing give no reasoning, but leave the rest.
    """
    marks = (
        [mark for mark in _MARK.finditer(text) if not _is_quoted(mark)] if _may_have(text) else []
    )
    if not marks:
        return "", text
    thoughts: list[str] = []
    rest: list[str] = []
    is_thinking = not marks[0]["opening"]
    start = 0
    for mark in marks:
        (thoughts if is_thinking else rest).append(text[start : mark.start()])
        is_thinking, start = bool(mark["opening"]), mark.end()
    (thoughts if is_thinking else rest).append(text[start:])
    return "\n\n".join(filter(None, map(str.strip, thoughts))), "".join(rest).strip()


def _may_have(text: str) -> bool:
    """Most answers have no mark, and this is far quicker than the pattern."""
    return "<" in text or "[" in text or "◁" in text


def _is_quoted(mark: re.Match[str]) -> bool:
    """A mark that stands alone between quotes is spoken of, not used."""
    before = mark.string[mark.start() - 1 : mark.start()]
    after = mark.string[mark.end() : mark.end() + 1]
    return before + after in _QUOTES
