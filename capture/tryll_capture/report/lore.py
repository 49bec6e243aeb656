"""The ids in a Tryll lore file. A recording shows only the records that were retrieved."""

from pathlib import Path
from typing import Any

from tryll_capture.system.files import read_text
from tryll_protocol.errors import FormatError
from tryll_protocol.text import parse_json


def read_lore_ids(path: Path) -> list[str]:
    """From an embedded string storage's config, or from the records file that it names."""
    records = _read(path)
    if isinstance(records, dict) and isinstance(records.get("records_file"), str):
        path = path.parent / records["records_file"].replace("\\", "/")
        records = _read(path)
    if not (isinstance(records, list) and all(map(_has_id, records))):
        raise FormatError(
            f"{path} is not lore; give a storage's config, which has a records_file,"
            " or that file, which is a list of records that each have an id"
        )
    return list(dict.fromkeys(str(record["id"]) for record in records))


def _has_id(record: Any) -> bool:
    return isinstance(record, dict) and isinstance(record.get("id"), str | int)


def _read(path: Path) -> Any:
    text = read_text(path)
    try:
        return parse_json(text)
    except ValueError as error:
        raise FormatError(f"{path} is not JSON: {error}") from None
