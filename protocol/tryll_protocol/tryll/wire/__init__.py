"""Bytes to messages and back: TCP framing, FlatBuffers and the JSON form."""
