"""Character classes for the secret patterns, as the insides of square brackets."""

UNSPACED = r"\u0e00-\u0eff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uff66-\uff9f"
"""Thai, Lao, Japanese, Chinese and Korean: the next word may follow a secret with no space."""

PUNCTUATION = (
    r"\u00ab\u00bb\u060c\u061b\u061f\u0964\u2014\u201c-\u201e\u2026\u3001\u3002\u3008-\u301f"
    r"\uff01\uff08\uff09\uff0c\uff1b\uff1f\uff5e\uff61-\uff65"
)
"""Outside ASCII, and so never part of a key or a path."""

LETTERS = r"A-Za-z0-9_\u00c0-\u052f"
"""Latin, Greek and Cyrillic."""
