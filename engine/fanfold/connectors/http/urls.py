"""The schemes of HTTP, and quoting a URL that may be signed."""

import re
from urllib.parse import quote

WEB = ("http", "https")
_NEEDS_QUOTING = re.compile(r"[^A-Za-z0-9%/?#&=:@!$'()*+,;\[\]~._-]+|%(?![0-9A-Fa-f]{2})")


def quoted(reference: str) -> str:
    """Percent-encode what a URL cannot hold, and keep the rest to the byte: it may be signed."""
    return _NEEDS_QUOTING.sub(lambda run: quote(run[0], errors="surrogateescape"), reference)
