"""Undoing what the log did to a message: runs are split, and omitted audio becomes silence."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import msgspec

from tryll_protocol.agent_log.model import Event
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.framing import MAX_FRAME
from tryll_protocol.tryll.wire.message import UNDECODED, Payload, is_omitted

_MAX_PCM = MAX_FRAME - 1024
_MAX_VISEMES = 20_000
_SILENCE = {"sample_offset": 0, "viseme": "sil", "weight": 1.0}
_WORD = re.compile(r"\s*(?:[\w']+|\S)|\s+")

_Split = tuple[int, Callable[[int], Payload]]
"""How many chunks there are, and the fields in which the nth differs from the run."""


def unmerge(event: Event) -> Iterator[tuple[float, Payload]]:
    """Each message that `event` stands for, with its time. A run's are evenly spaced."""
    payload = {
        key: value
        for key, value in event.payload.items()
        if key not in (UNDECODED, "debug_info__parse_error")
    }
    if not isinstance(report := payload.get("debug_info", ""), str):
        payload["debug_info"] = msgspec.json.encode(report).decode()
    count, nth = _SPLITS.get(event.type, _whole)(payload, max(event.chunks, 1))
    span = 0 if event.t_end_ms is None else event.t_end_ms - event.t_ms
    for index in range(count):
        yield event.t_ms + span * index / max(count - 1, 1), payload | nth(index)


def _whole(payload: Payload, chunks: int) -> _Split:
    return 1, lambda index: {}


def _text(payload: Payload, chunks: int) -> _Split:
    text, is_delta = payload.get("text"), payload.get("is_delta", True)
    if chunks == 1 or not isinstance(text, str):
        return _whole(payload, chunks)
    # Tryll ends a stream with an empty chunk, and a chunk that is no delta holds all the text.
    spoken = chunks - 1 if payload.get("is_final") or not is_delta else chunks
    ends = list(accumulate(map(len, _WORD.findall(text)), initial=0))
    if len(ends) <= spoken:
        ends = list(range(len(text) + 1))
    pieces = min(spoken, len(ends) - 1) or 1
    cuts = [ends[_share(len(ends) - 1, index, pieces)] for index in range(pieces + 1)]
    words = {index: text[start:end] for index, (start, end) in enumerate(pairwise(cuts))}

    def nth(index: int) -> Payload:
        if index < chunks - 1:
            return {"text": words.get(index, ""), "is_delta": True, "is_final": False}
        return {"text": words.get(index, "")} if is_delta else {}

    return chunks, nth


def _audio(payload: Payload, chunks: int) -> _Split:
    if not is_omitted(payload.get("pcm")):
        return _whole(payload, chunks)
    size = payload["pcm"]["bytes"]
    count = max(chunks, -(-size // _MAX_PCM))
    # A cut must not fall inside a 16-bit sample, nor between the two of a stereo pair.
    unit = next(unit for unit in (4, 2, 1) if size % unit == 0)
    return count, lambda index: {"pcm": bytes(unit * _part(size // unit, index, count))}


def _visemes(payload: Payload, chunks: int) -> _Split:
    match payload:
        case {"events": {"events": events}} if is_omitted(events):
            total = events["count"]
            count = max(chunks, -(-total // _MAX_VISEMES))
            return count, lambda n: {"events": {"events": [_SILENCE] * _part(total, n, count)}}
    return _whole(payload, chunks)


def _progress(payload: Payload, chunks: int) -> _Split:
    match payload:
        case {"bytes_downloaded": int(size), "percent": int(percent) | float(percent)}:
            return chunks, lambda index: {
                "bytes_downloaded": _share(size, index + 1, chunks),
                "percent": percent * ((index + 1) / chunks),
            }
    return _whole(payload, chunks)


def _share(total: int, parts: int, of: int) -> int:
    return total * parts // of


def _part(total: int, index: int, of: int) -> int:
    return _share(total, index + 1, of) - _share(total, index, of)


_SPLITS: dict[str, Callable[[Payload, int], _Split]] = {
    names.ANSWER_TEXT: _text,
    names.TTS_AUDIO_FRAME: _audio,
    names.TTS_VISEME_FRAME: _visemes,
    names.DOWNLOAD_PROGRESS: _progress,
}
