"""The child behind `GET /v1/export`: an `Order` in; the file's name, a newline and the file out."""

import sys
from itertools import chain, islice
from pathlib import Path
from urllib.parse import quote

import msgspec

from tryll_capture.export.job import ExportJob
from tryll_capture.export.request import Order
from tryll_capture.reading.opening import open_source
from tryll_capture.system.children import yield_to_the_game
from tryll_protocol.errors import TryllError


def main() -> int:
    yield_to_the_game()
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    file = Path(order.file) if order.file else None
    try:
        with open_source(file, order.settings, barrier=False, missing_ok=True) as source:
            job = ExportJob.of(source, order.request, order.settings)
            pieces = job.render()
            first = list(islice(pieces, 1))  # most failures show by now, in time for a status code
            sys.stdout.buffer.writelines(
                chain([f"{quote(job.file_name())}\n".encode()], first, pieces)
            )
    except TryllError as error:
        sys.stderr.buffer.write(str(error).encode(errors="replace"))
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
