"""Reading a file of rules."""

import os
from pathlib import Path

from tryll_capture.system.files import read_text
from tryll_protocol.analysis.rules import Rule, parse_rules


def load_rules(path: str | os.PathLike[str]) -> list[Rule]:
    return parse_rules(read_text(Path(path)), str(path))
