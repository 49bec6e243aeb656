"""`why`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tryll_capture.cli import options
from tryll_capture.cli.options import print_json, remark
from tryll_capture.cli.progress import showing_progress
from tryll_capture.recordings.several import split_id
from tryll_capture.settings import load_settings
from tryll_capture.system.interrupts import INTERRUPTED
from tryll_capture.terminal.explanation import explanation_lines
from tryll_capture.terminal.output import show_lines
from tryll_capture.why.past import past_of
from tryll_protocol.errors import TryllError
from tryll_protocol.turns.turn import Turn
from tryll_protocol.why.experiment import DEFAULT_BUDGET
from tryll_protocol.why.explanation import Explanation, explain
from tryll_protocol.why.past import Past
from tryll_protocol.why.question import Question, about_anything, about_rules, about_words

if TYPE_CHECKING:
    from tryll_capture.why.live import CauseSearch


def why(
    turn: options.Text,
    phrase: Annotated[
        str,
        Argument(
            metavar="[PHRASE]",
            callback=options.typed,
            help="Words of the answer, or a rules file. The default is the tool call, or else the"
            " most unusual words.",
        ),
    ] = "",
    sources: options.Sources = None,
    upstream: Annotated[
        str, Option(metavar="URL", help="Find the cause by experiment, on this model server.")
    ] = "",
    budget: Annotated[
        int, Option(metavar="N", min=1, help="Make at most so many calls.")
    ] = DEFAULT_BUDGET,
    model: options.OtherModel = "",
    rules: Annotated[
        Path | None, Option(metavar="FILE", help="Explain the first rule that the answer breaks.")
    ] = None,
    api_key_env: options.ApiKeyEnv = "",
    timeout: options.Timeout = 300,
    as_json: options.AsJson = False,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Say where words of an answer came from and, with a server, what in the prompt causes them."""
    if phrase.lower().endswith(".toml") and not rules:
        phrase, rules = "", Path(phrase)
    elif _is_a_recording(phrase):
        phrase, sources = "", [Path(phrase), *(sources or ())]
    if phrase and rules:
        raise TryllError("a rules file stands for PHRASE; give one or the other")
    named = [Path(name) for name in split_id(turn)[1:] if name]
    with options.recordings(sources or named, load_settings(config, journal=journal)) as opened:
        past = past_of(opened)
        question = _question(opened.turn(turn), phrase, rules, past)
        found = explain(question, past)
        options.end_progress(*opened.sources)
        if not (phrase.strip() or as_json):
            remark(f'Explaining "{question.phrase}".')
        if not upstream:
            _show(found, as_json)
            if not as_json:
                remark("A source is not yet a cause. --upstream URL finds that by experiment.")
            return

        from tryll_capture.model_client import key_from  # slow to import
        from tryll_capture.why.live import CauseSearch, LiveServer

        server = LiveServer(upstream, key=key_from(api_key_env), model=model, timeout_s=timeout)
        search = CauseSearch(question, server, budget)
        remark(search.plan)
        try:
            is_finished = _run(search)
        except TryllError:
            if search.answers:
                _show(search.explanation(past), as_json)
            raise
        _show(search.explanation(past), as_json)
    if not is_finished:
        raise typer.Exit(INTERRUPTED)


def _is_a_recording(phrase: str) -> bool:
    """PHRASE may be left out before a SOURCE. A bare word is a phrase, and never a folder."""
    is_written_as_a_path = bool(Path(phrase).suffix) or "/" in phrase or os.sep in phrase
    return is_written_as_a_path and os.path.exists(phrase)  # noqa: PTH110 (any text is safe here)


def _question(turn: Turn, phrase: str, rules: Path | None, past: Past) -> Question:
    if rules:
        from tryll_capture.recordings.rules import load_rules

        return about_rules(turn, load_rules(rules))
    if phrase.strip():
        return about_words(turn, phrase)
    return about_anything(turn, past.other_answers(turn))


def _run(search: "CauseSearch") -> bool:
    """False if Ctrl+C ended it."""
    import anyio

    from tryll_capture.system.signals import on_interrupt

    async def run() -> bool:
        with anyio.CancelScope() as scope, on_interrupt(scope.cancel):
            await search.run(lambda now: progress(now.calls, now.budget), remark)
        return not scope.cancel_called

    with showing_progress("Asking") as progress:
        return anyio.run(run)


def _show(found: Explanation, as_json: bool) -> None:
    if as_json:
        print_json(found)
    else:
        show_lines(explanation_lines(found))
