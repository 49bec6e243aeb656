"""What `setup` changes to make a project recordable. What is already so is left alone."""

import sys
from pathlib import Path

import msgspec

from tryll_capture.project.changes import OWN_FOLDER, ProjectChanges
from tryll_capture.project.editors import (
    CAPTURE_PACKAGE,
    UNREAL_SECTION,
    UNREAL_SETTINGS,
    Project,
)
from tryll_capture.project.edits import LinesAdded, ValueReplaced, find_ini_value, set_ini_value
from tryll_capture.project.engine_files import ini_section, is_on
from tryll_capture.project.lines import Lines
from tryll_capture.project.server import AUTO
from tryll_capture.settings import PROJECT_FILE
from tryll_capture.system.files import typed_path
from tryll_protocol.errors import FormatError
from tryll_protocol.text import decode_text

PACKAGE_FOLDER = f"Packages/{CAPTURE_PACKAGE}"
PYTHON_FILE = f"{OWN_FOLDER}/python.txt"
"""Tells the Unity package which Python has tryll-capture. Its ProjectFolder.cs reads it."""

_CONFIG = PROJECT_FILE.name
_JOURNAL = f"{OWN_FOLDER}/journal.db"
_OTHER_WAYS_IN = {"connect", "pcap", "sniff"}
_AUTO_LAUNCH = "bAutoLaunchServer"


def changes_to_record(project: Project) -> ProjectChanges:
    """Raises TryllError."""
    changes = ProjectChanges(project.root)
    journal = _add_config(changes, project)
    _add_ignore_rules(changes, journal)
    if project.host == "unreal":
        _turn_auto_launch_off(changes)
        return changes
    if not project.manifest_entry(CAPTURE_PACKAGE):  # Otherwise it comes from a git URL.
        _embed_package(changes)
    changes.write_file(PYTHON_FILE, sys.executable.encode())
    return changes


def _add_config(changes: ProjectChanges, project: Project) -> Path:
    """Adds the keys that are missing, at the top, since a table would claim them lower down.

    Gives the journal's path.
    """
    data, name = changes.read(_CONFIG) or b"", str(project.root / _CONFIG)
    try:
        given = msgspec.toml.decode(decode_text(data, name))
    except msgspec.DecodeError as error:
        raise FormatError(f"{name} is not valid TOML: {error}; mend it first") from None

    wanted: dict[str, object] = {"journal": _JOURNAL}
    if project.has_plugin():  # Naming a project that has none would be an error.
        wanted["project"] = "."
    relays_tryll = str(given.get("listen", "tcp:")).lower().startswith("tcp:")
    if relays_tryll and not any(given.get(key) for key in _OTHER_WAYS_IN):
        wanted |= _relay_settings(project)
    lines = [
        f"{key} = {msgspec.json.encode(value).decode()}"
        for key, value in wanted.items()
        if key not in given
    ]
    _add_lines(changes, LinesAdded(path=_CONFIG, lines=lines), at=0)
    return project.root / typed_path(str(given.get("journal", _JOURNAL)))


def _relay_settings(project: Project) -> dict[str, object]:
    if project.host == "unity":  # The package learns our port, and tells us the server's.
        return {"diagnostics": True, "listen": "tcp://127.0.0.1:0"}
    port = project.client_settings().port
    return {
        "diagnostics": True,
        "listen": f"tcp://127.0.0.1:{port}",
        "upstream": f"tcp://127.0.0.1:{9201 if port == 9200 else 9200}",
        "launch": AUTO,
    }


def _add_ignore_rules(changes: ProjectChanges, journal: Path) -> None:
    """For git, and for Perforce and Unity Version Control where their files are in use."""
    rules = [f"/{OWN_FOLDER}/"]
    if changes.root in journal.parents and changes.root / OWN_FOLDER not in journal.parents:
        rules.append(f"/{journal.relative_to(changes.root).as_posix()}*")
    for path in (".gitignore", ".p4ignore", "ignore.conf"):
        data = changes.read(path)
        if data is None and path != ".gitignore":
            continue
        texts = Lines(data or b"", path).texts
        present = {text.strip().strip("/") for text in texts}
        missing = [rule for rule in rules if rule.strip("/") not in present]
        if path == "ignore.conf":  # Its rule for a folder has no slash at the end.
            missing = [rule.rstrip("/") for rule in missing]
        _add_lines(changes, LinesAdded(path=path, lines=missing), at=len(texts))


def _turn_auto_launch_off(changes: ProjectChanges) -> None:
    path, section = UNREAL_SETTINGS, UNREAL_SECTION
    file = Lines(changes.read(path) or b"", path)
    found = find_ini_value(file, section, _AUTO_LAUNCH)
    if found is None:
        header = next(ini_section(file.texts, section), None)
        lines = [f"[{section}]"] * (header is None) + [f"{_AUTO_LAUNCH}=False"]
        place = len(file.texts) if header is None else header + 1
        _add_lines(changes, LinesAdded(path=path, lines=lines, section=section), at=place)
    elif is_on(found[1]):
        index, before = found
        set_ini_value(file, index, "False")
        edit = ValueReplaced(section, _AUTO_LAUNCH, before, "False", path=path)
        changes.make(edit, file.to_bytes())


def _embed_package(changes: ProjectChanges) -> None:
    """Scripts that an older version left go too, since Unity would compile them."""
    source, target = _shipped_package(), changes.root / PACKAGE_FOLDER
    contents: dict[Path, bytes | None] = {
        file.relative_to(target): None for file in target.glob("*/*.cs*")
    }
    for file in filter(Path.is_file, source.rglob("*")):
        contents[file.relative_to(source)] = file.read_bytes()
    for path, content in sorted(contents.items()):
        changes.write_file(f"{PACKAGE_FOLDER}/{path.as_posix()}", content)


def _shipped_package() -> Path:
    """A wheel has it inside this package, and a checkout beside it."""
    ours = Path(__file__).parents[1]
    return ours / "unity" if (ours / "unity").is_dir() else ours.parent / "unity"


def _add_lines(changes: ProjectChanges, edit: LinesAdded, at: int) -> None:
    if edit.lines:
        file = Lines(changes.read(edit.path) or b"", edit.path)
        edit.ended_last_line = file.is_unended and at == len(file.texts)
        file.insert(at, edit.lines)
        changes.make(edit, file.to_bytes())
