"""What a check has to say."""

from typing import Literal

from msgspec import Struct

OR_SNIFF = "or leave the set-up as it is and record with `tryll-capture run --sniff loopback`"
"""Ends the cure for every way of bypassing the relay."""


class Diagnosis(Struct, frozen=True):
    level: Literal["ok", "note", "fault"]
    """A fault loses or spoils a recording. A note may, or may not."""
    topic: str
    text: str
    cure: str = ""


def fault(topic: str, message: str) -> Diagnosis:
    """From one of our messages, which give the cause and then the cure."""
    cause, _, cure = message.partition("; ")
    return Diagnosis("fault", topic, cause, cure)
