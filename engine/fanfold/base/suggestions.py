"""The "did you mean" of an error about an unknown name."""

import difflib
from collections.abc import Collection


def nearest(word: str, known: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), list(known), n=1)), None)


def suggestion(word: str, known: Collection[str]) -> str:
    """The end of a sentence that has called `word` unknown."""
    return f"; did you mean {close}?" if (close := nearest(word, known)) else "."
