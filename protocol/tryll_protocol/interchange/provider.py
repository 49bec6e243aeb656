"""Whose API a turn spoke, which need not be who ran the model."""

from tryll_protocol.turns.turn import Turn

_NAMES = {"": "tryll", "llama": "llama.cpp", "gemini": "gcp.gemini", "kobold": "koboldcpp"}


def provider_of(turn: Turn) -> str:
    family = turn.translated_from.partition(".")[0]
    return _NAMES.get(family, family)
