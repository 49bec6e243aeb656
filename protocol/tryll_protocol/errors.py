"""The exceptions. Each message is one line that names the cause and, where known, the cure."""


class TryllError(Exception):
    """A failure that the user can understand without a traceback."""


class DecodeError(TryllError):
    """A message cannot be read. The text never quotes the message, so it is safe to log."""


class FormatError(TryllError):
    """A log, schema or settings file is not what it should be."""


class Refusal(TryllError):
    """A command that cannot be carried out as given. Nothing has changed."""
