"""PostgreSQL text cannot hold a NUL, so identities are stored in a reversible encoding."""

import re

_PREFIX = "k1:"
_ESCAPES = {"%25": "%", "%00": "\0"}


def encode_identity(text: str) -> str:
    """Return `text` as it is stored. Most text is stored unchanged."""
    if "\0" in text or text.startswith(_PREFIX):
        return _PREFIX + text.replace("%", "%25").replace("\0", "%00")
    return text


def decode_identity(stored: str) -> str:
    """Return the text that the application passed."""
    if stored.startswith(_PREFIX):
        return re.sub("%25|%00", lambda match: _ESCAPES[match[0]], stored.removeprefix(_PREFIX))
    return stored
