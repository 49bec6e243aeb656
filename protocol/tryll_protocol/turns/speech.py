"""A turn's speech, from the sizes of its audio and the transcripts of the player's."""

from tryll_protocol.agent_log.model import Event
from tryll_protocol.calls.entries import HEARD, INTERRUPTED
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.turn import Speech, Turn
from tryll_protocol.values import count, number, pairs, span, text


def read_speech(turn: Turn, events: list[Event], around: list[Event]) -> Speech | None:
    speech = Speech()
    notes = [event.payload for event in events if event.type == names.NODE_EVENT]
    # A transcript that comes late repeats the note of its item.
    utterances = [pairs(note) for note in notes if note.get("event_type") == HEARD]
    latest = list({text(heard, "item_id"): heard for heard in utterances}.values())
    if transcripts := [heard["text"] for heard in latest if "text" in heard]:
        speech.heard = "\n".join(transcripts)
    speech.heard_ms = sum(number(heard, "audio_ms") or 0 for heard in latest) or None
    _read_transcript(speech, turn, around)
    _read_audio(speech, turn, events)
    for note in notes:
        if note.get("event_type") == INTERRUPTED:
            speech.interrupted_ms = number(pairs(note), "audio_end_ms")
    return speech if latest or speech != Speech() else None


def _read_transcript(speech: Speech, turn: Turn, around: list[Event]) -> None:
    """Tryll does not tie a transcript to a turn: the game sends its words on as the input."""
    for event in around:
        if event.type == names.WIRE_TRANSCRIPT_UPDATE:
            heard = text(event.payload, "text").strip()
            if heard and heard in (turn.input or ""):
                speech.heard = heard
                speech.heard_ms = number(event.payload, "audio_ms_consumed") or None


def _read_audio(speech: Speech, turn: Turn, events: list[Event]) -> None:
    bytes_per_ms, has_format, total_ms = 0.0, True, 0.0
    for event in events:
        if event.type == names.TTS_AUDIO_FORMAT_FRAME:
            rate, channels, bits = (
                count(event.payload, "format", key) or 0
                for key in ("sample_rate", "channels", "bits_per_sample")
            )
            bytes_per_ms = rate * channels * bits / 8000
        elif event.type == names.TTS_AUDIO_FRAME:
            if speech.first_audio_ms is None:
                speech.first_audio_ms = span(event.t_ms - events[0].t_ms)
            if bytes_per_ms:
                total_ms += (count(event.payload, "pcm", "bytes") or 0) / bytes_per_ms
            else:
                has_format = False
    if speech.first_audio_ms is None:
        voiced = (node for node in turn.nodes if node.first_audio_ms)
        if node := next(voiced, None):
            speech.first_audio_ms = span(node.start_ms + (node.first_audio_ms or 0))
    elif has_format:
        speech.audio_ms = span(total_ms)
        if turn.status == "cancelled":
            # The game is taken to have played it from the moment that it came.
            speech.interrupted_ms = span(min(total_ms, turn.duration_ms - speech.first_audio_ms))
