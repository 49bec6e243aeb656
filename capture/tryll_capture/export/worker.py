"""The child behind `GET /v1/export`: an `ExportTask` in; the file's name and its pieces out."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from tryll_capture.export.joint import JointExport
from tryll_capture.export.request import ExportTask
from tryll_capture.recordings.several import open_served
from tryll_capture.system.channel import Parent, serve_parent

_PIECE_BYTES = 64 * 1024


def export(parent: Parent) -> None:
    task: ExportTask = parent.receive(ExportTask)
    with open_served(task.paths, task.settings) as recordings:
        if not (task.paths or task.settings.journal or task.request.as_listed):
            recordings.sources[0].keep_to_one_project()
        job = JointExport(recordings, task.request, task.settings)
        pieces = _evened(job.render())
        first = list(islice(pieces, 1))  # most failures show by now, in time for a status code
        parent.send(job.file_name())
        for piece in chain(first, pieces):
            parent.send(piece)


def _evened(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The relay's process passes these on, so they are neither many nor large."""
    held = bytearray()
    for piece in pieces:
        held += piece
        while len(held) >= _PIECE_BYTES:
            yield bytes(held[:_PIECE_BYTES])
            del held[:_PIECE_BYTES]
    if held:
        yield bytes(held)


if __name__ == "__main__":
    serve_parent(export)
