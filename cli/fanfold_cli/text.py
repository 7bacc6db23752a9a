"""Other people's text, made harmless for where it is shown."""

import re

ERROR_PREFIX = "Error: "

# Control characters steer a terminal, and the bidirectional ones reorder what it shows.
_STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\t|\s*[=+@-]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def visible(text: str) -> str:
    """Spell out every character that could steer a terminal. Tabs and line breaks stay."""
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return visible(text).replace("\n", " ").replace("\t", " ")


def cell(text: str) -> str:
    """A CSV cell that no spreadsheet evaluates. A number, such as +4930123, is left as it is."""
    text = visible(text)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
