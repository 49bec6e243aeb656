"""`export --otlp`: send a selection, and say how it went."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from tryll_capture.export.job import ExportJob
from tryll_capture.otlp.target import load_target
from tryll_capture.settings import Settings
from tryll_protocol.agent_log.model import TurnRow
from tryll_protocol.errors import TryllError
from tryll_protocol.text import plural

if TYPE_CHECKING:
    from tryll_capture.otlp.client import CollectorAnswer, CollectorClient
    from tryll_capture.otlp.encoding import SpanBatch

_MAX_FAILED_IN_A_ROW = 16
"""When more turns than this each get a 500, the fault is the endpoint's."""


def send_once(job: ExportJob, settings: Settings) -> str:
    """Raises TryllError unless the endpoint took every turn, at least in part."""
    target = load_target(settings.otlp)

    from tryll_capture.otlp.client import CollectorClient
    from tryll_capture.otlp.encoding import TurnEncoder, batched

    encoder = TurnEncoder(job.reader, target.resource)
    with closing(CollectorClient(target)) as client:
        upload = _Upload(job, client)
        for parts in batched(map(encoder.encode, upload.rows())):
            upload.send(parts)
    return upload.report(target.name)


class _Upload:
    def __init__(self, job: ExportJob, client: "CollectorClient") -> None:
        self._job = job
        self._client = client
        self._total = job.count_turns()
        self._tally: Counter[str] = Counter()
        self._refusal = self._explanation = ""
        self._failed_in_a_row = 0

    def rows(self) -> Iterator[TurnRow]:
        """A store keeps the first span of an id, so a turn that is under way must wait."""
        source = self._job.source
        for row in source.turn_rows(self._job.selection):
            if source.live and source.is_open(row.turn):
                self._tally.update(open=1, rows=1)
            else:
                yield row

    def send(self, parts: list["SpanBatch"]) -> None:
        """A refused batch is halved until the turn at fault is alone."""
        batch, tally = parts[0].of(parts), self._tally
        answer = self._post(batch)
        if answer.may_blame_a_turn and len(parts) > 1:
            self.send(parts[: len(parts) // 2])
            self.send(parts[len(parts) // 2 :])
            return
        self._failed_in_a_row = self._failed_in_a_row + 1 if answer.verdict == "failed" else 0
        if answer.verdict == "accepted":
            tally.update(sent=batch.turns, spans=batch.spans, rejected_spans=answer.rejected_spans)
            self._explanation = answer.explanation or self._explanation
        elif answer.may_blame_a_turn and self._failed_in_a_row <= _MAX_FAILED_IN_A_ROW:
            tally.update(rejected=batch.turns)
            self._refusal = f"turn {batch.name}: {answer}"
        else:
            raise TryllError(
                f"{answer} ({tally['sent']:,} of {plural(self._total, 'turn')} sent;"
                " a resend has the same ids)"
            )
        tally.update(rows=batch.rows)
        self._job.progress(tally["rows"], self._total)

    def report(self, name: str) -> str:
        tally = self._tally
        if tally["rejected"]:
            outcome = f"{plural(tally['rejected'], 'turn')} rejected, {tally['sent']:,} sent"
            raise TryllError(f"{self._refusal} ({outcome})")
        sentences = [f"Sent {plural(tally['sent'], 'turn')} as {tally['spans']:,} spans to {name}."]
        if tally["rejected_spans"]:
            sentences.append(f"It rejected {tally['rejected_spans']:,} of the spans.")
        if self._explanation:
            sentences.append(f'It said "{self._explanation}".')
        if tally["open"]:
            sentences.append(f"Left out {plural(tally['open'], 'turn')} still under way.")
        return " ".join(sentences)

    def _post(self, batch: "SpanBatch") -> "CollectorAnswer":
        failures = 0
        while True:
            answer = self._client.post(batch, self._job.source.snapshot.check)
            failures += 1
            if answer.may_blame_a_turn or answer.is_final(failures):
                return answer
            time.sleep(answer.wait_s(failures))
