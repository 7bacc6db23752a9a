"""Recognising a refusal that will pass, where the server gives it the code of one that won't."""

import re

_BUSY = re.compile(
    r"(too many|max(imum)?)( \w+){0,3} (client|user|connection|session|host)s\b"
    r"|(client|user|connection|session)s? limit|server is full|\bbusy\b|try (again )?later"
    r"|temporarily unavailable|(used|locked) by another",
    re.I,
)
# Repeating a wrong login would get the account locked, or keep it so.
_WRONG_LOGIN = re.compile(r"incorrect|invalid|attempts|failures|failed log", re.I)


def says_busy(words: str, file_name: str = "") -> bool:
    """Servers repeat the name of the file, which may hold any words."""
    words = words.replace(file_name, "")
    return bool(_BUSY.search(words)) and not _WRONG_LOGIN.search(words)
