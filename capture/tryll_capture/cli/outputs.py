"""A file that a command is about to write must be none that it reads."""

from collections.abc import Iterable
from pathlib import Path

from tryll_capture.journal.format import store
from tryll_capture.settings import Settings
from tryll_protocol.errors import TryllError


def check_output(
    flag: str, path: Path | None, settings: Settings, inputs: Iterable[Path | None]
) -> None:
    protected = [settings.journal_path, *filter(None, inputs)]
    if path and any(store.is_part_of(each, path) for each in protected):
        raise TryllError(f"{flag} would replace {path}, which is an input; choose another name")
