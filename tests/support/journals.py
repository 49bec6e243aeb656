"""Journals made by the real writer, with no daemon and no sockets."""

import json
import uuid
from contextlib import closing

from tests.support import talk
from tryll_capture.export.job import ExportJob
from tryll_capture.journal.format import blocks, store
from tryll_capture.journal.format.tables import ADDED_COLUMNS, ADDED_INDEXES, ADDED_TABLES
from tryll_capture.journal.read.selection import Selection
from tryll_capture.journal.write import records
from tryll_capture.journal.write.retention import Limits
from tryll_capture.journal.write.writer import Run, Writer
from tryll_capture.recorder.ingest import Ingester
from tryll_capture.recordings.opening import open_source
from tryll_capture.settings import Settings
from tryll_protocol.agent_log.model import Exporter
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.wire.message import Message

USUAL_LIMITS = {
    "turns": 2000,
    "observations": 200_000,
    "session_observations": 100_000,
    "journal_mb": 512,
}


def write_journal(
    path,
    steps,
    *,
    schema=CORE,
    text=False,
    per_batch=500,
    clean=True,
    packed=True,
    project="",
    **limits,
):
    """One run of a daemon, with a step every 10 ms. `steps` may be a generator.

    A step is a message, a list of steps, "hangup", a command or record from `records`, or a
    number, which chooses the connection that what follows is on. With `packed`, the run ends by
    packing and indexing its closed turns, as a daemon's does.
    """
    with closing(store.open_to_write(path)) as db:
        run = Run(
            uuid.uuid4().hex,
            Limits(**USUAL_LIMITS | limits),
            schema,
            Exporter(project_name=project),
        )
        writer = Writer(db, path, run, Ingester)
        at = max(talk.START_MS * 1000, writer.ledger.last_at)
        newest, epochs, current, pending, number = writer.ledger.last_epoch, {}, 1, [], 0

        def commit(command=None):
            nonlocal number
            number += 1
            writer.write(records.Batch(number, at, 0, pending[:], command))
            writer.tidy()
            pending.clear()

        for step in _flat(steps):
            at += 10_000
            if isinstance(step, int):
                current = step
            elif isinstance(step, Message):
                if current not in epochs:
                    epochs[current] = newest = newest + 1
                    pending.append(records.Opened(newest, at))
                body = talk.text(step) if text else talk.binary(step)
                pending.append(records.Traffic(epochs[current], at, step.dir, text, [body]))
            elif step == "hangup":
                pending.append(records.Closed(epochs.pop(current), at, "the game hung up"))
            elif isinstance(step, records.Command):
                commit(step)
            else:
                pending.append(step)
            if len(pending) >= per_batch:
                commit()
        commit(records.Stop() if clean else None)
        while packed and writer.work(final=True):
            pass
    return path


def downgraded(path):
    """An unpacked journal, stripped to format 1."""
    with closing(store.connect(path)) as db:
        for index in ADDED_INDEXES:
            db.execute(f"DROP INDEX {index}")
        for table in ADDED_TABLES:
            db.execute(f"DROP TABLE {table}")
        for table, columns in ADDED_COLUMNS.items():
            for column in columns:
                db.execute(f"ALTER TABLE {table} DROP COLUMN {column}")
        db.execute("PRAGMA user_version = 1")
    return path


def caught_up(path, schema=CORE):
    """With all the work done that a daemon does in quiet moments, and nothing recorded."""
    with closing(store.open_to_write(path)) as db:
        writer = Writer(db, path, Run("", Limits(**USUAL_LIMITS), schema), Ingester)
        while writer.work(final=True):
            pass
    return path


def stored_text(path):
    """All the bytes of a journal's files, and all that its blocks and its index decompress to."""
    with closing(store.connect_to_read(path)) as db:
        rows = db.execute("SELECT data FROM blocks UNION ALL SELECT data FROM summaries").fetchall()
    plain = blocks.zstd.decompress(b"".join(data for (data,) in rows)) if rows else b""
    files = [file for file in path.parent.glob(f"{path.name}*") if file.is_file()]
    files = [file for file in files if not file.name.endswith("-shm")]  # Windows locks it
    return b"".join([plain, *(file.read_bytes() for file in files)])


def opened(path):
    """A context manager for the `Source` of a journal, or of a `.json` export."""
    file = path if path.suffix == ".json" else None
    return open_source(file, Settings(journal=str(path)))


def exported(path, *, format="agent-log", coalesce=True, redactor=None, **filters):
    """The bytes that `export` would write."""
    with opened(path) as source:
        assert not source.behind
        job = ExportJob(source, Selection(**filters), format, coalesce, redactor)
        return b"".join(job.render())


def document(path, **options):
    return json.loads(exported(path, **options))


def timeless(log):
    """A document without what depends on when and where it was exported."""
    return log | {"exported_at": "", "exporter": {}}


def _flat(steps):
    for step in steps:
        if isinstance(step, list):
            yield from _flat(step)
        else:
            yield step
