import ast
import re
from pathlib import Path

import tryll_capture
import tryll_protocol
from tryll_protocol.agent_log.envelope import LOCAL_KINDS
from tryll_protocol.tryll.schema import core, names

FEED_COMMANDS = {"LogLabel", "LogTags"}
TYPES = {message.name for message in core.CORE.messages.values()} | {*LOCAL_KINDS, *FEED_COMMANDS}


def test_every_name_is_a_type():
    spelled = {value for key, value in vars(names).items() if key.isupper()}
    assert spelled <= TYPES


def test_no_other_module_spells_a_type():
    packages = [Path(package.__file__).parent for package in (tryll_capture, tryll_protocol)]
    modules = {module for package in packages for module in package.rglob("*.py")}
    quoted = re.compile("[\"'](" + "|".join(TYPES) + ")[\"']")
    modules = {module for module in modules if quoted.search(module.read_text("utf-8"))}
    spelled = [
        f"{module.name}:{node.lineno} {node.value}"
        for module in modules - {Path(names.__file__), Path(core.__file__)}
        for node in ast.walk(ast.parse(module.read_text("utf-8")))
        if isinstance(node, ast.Constant) and node.value in TYPES
    ]
    assert spelled == []
