"""Keeping secrets out of what is stored, however a server spells them when it echoes them."""

import base64
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from urllib.parse import quote, unquote

from fanfold.base.text import CONTROL
from fanfold.outcomes import Failed

EXCERPT_CHARACTERS = 200
HIDDEN = "[secret]"

# A shorter fragment would match ordinary words.
_SHORTEST_FRAGMENT = 8
_SEARCHED_CHARACTERS = 32_768
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}

Concealed = list[str | tuple[str]]
"""Pieces of text, with a one-tuple that names a spelling wherever a secret stood."""


class Redactor:
    """Finds a set of secrets in text, in every encoding in which a server may echo them."""

    def __init__(self, secrets: tuple[tuple[str, str], ...]) -> None:
        self._spellings: dict[str, str] = {}
        patterns: list[tuple[str, str, str]] = []
        for name, secret in secrets:
            for index, part in enumerate(_parts(secret)):
                label = f"{name}:{index}"
                self._spellings[f"{label}:plain"] = part
                self._spellings[f"{label}:url"] = quote(part, safe="", errors="surrogateescape")
                self._spellings[f"{label}:url-twice"] = quote(self._spellings[f"{label}:url"])
                patterns.append((part, "".join(map(_however_escaped, part)), f"{label}:url"))
                for way, text in _recodings(part):
                    self._spellings[f"{label}:{way}"] = text
                    self._spellings[f"{label}:{way}-url"] = quote(text, safe="")
                    pattern = "".join(c if c.isalnum() else _however_escaped(c) for c in text)
                    patterns.append((text, pattern, f"{label}:{way}-url"))
        patterns.sort(key=lambda each: -len(each[0]))
        self._fallbacks = [label for _, _, label in patterns]
        self._labels = {text: label for label, text in reversed(self._spellings.items())}
        self._pattern = re.compile("|".join(f"({each})" for _, each, _ in patterns) or "(?!)")

    def redact(self, text: str) -> str:
        """Without secrets or control characters."""
        return CONTROL.sub(" ", self._pattern.sub(HIDDEN, text))

    def excerpt(self, text: str) -> str:
        """The start of the text on one line. Secrets are found first, lest the cut halve one."""
        text, end = text[:_SEARCHED_CHARACTERS].strip(), EXCERPT_CHARACTERS
        for start in range(min(end, len(text)) if self._fallbacks else 0):
            if match := self._pattern.match(text, start):
                end = max(end, match.end())
        shown = " ".join(self.redact(text[:end]).split())
        return shown + "…" if len(text) > end else shown

    def conceal(self, text: str) -> Concealed:
        pieces: Concealed = []
        start = 0
        for match in self._pattern.finditer(text):
            label = self._labels.get(match[0]) or self._fallbacks[(match.lastindex or 1) - 1]
            pieces += text[start : match.start()], (label,)
            start = match.end()
        return [*pieces, text[start:]]

    def reveal(self, pieces: Concealed) -> str:
        try:
            return "".join(p if isinstance(p, str) else self._spellings[p[0]] for p in pieces)
        except KeyError:
            raise Failed("a secret has changed its form since the last page was read") from None


_cached = lru_cache(maxsize=256)(Redactor)


def redactor_of(secrets: Mapping[str, str]) -> Redactor:
    return _cached(tuple(secrets.items()))


def _parts(secret: str) -> list[str]:
    """A server may echo only the token out of `Bearer token`, or out of a URL."""
    fragments = re.split(r"[\s/?&=:@#,;]+", secret)
    fragments += [unquote(fragment) for fragment in fragments]
    return list(dict.fromkeys([secret, *(f for f in fragments if len(f) >= _SHORTEST_FRAGMENT)]))


def _recodings(part: str) -> Iterator[tuple[str, str]]:
    data = part.encode(errors="surrogateescape")
    ways = {"hex": data.hex(), "HEX": data.hex().upper()}
    if part.isascii():
        ways |= {"lower": part.lower(), "upper": part.upper()}
    for shift in range(3):
        # Only these characters are the same whatever is encoded before and after the secret.
        encoded = base64.b64encode(bytes(shift) + data).decode()
        core = encoded[(shift * 8 + 5) // 6 : (shift + len(data)) * 8 // 6]
        ways[f"base64-{shift}"] = core
        ways[f"base64url-{shift}"] = core.replace("+", "-").replace("/", "_")
    return ((way, text) for way, text in ways.items() if len(text) >= 5 and text != part)


def _however_escaped(character: str) -> str:
    code = ord(character)
    percent = "".join(f"%(?:25)?{b:02x}" for b in character.encode(errors="surrogateescape"))
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escapes = [percent, "".join(rf"\\{{1,4}}u{unit}" for unit in units)]
    escapes += rf"&#0{{0,4}}{code};", rf"&#x0{{0,4}}{code:x};"
    if character in _ENTITIES:
        escapes.append(f"&{_ENTITIES[character]};")
    if character == " ":
        escapes.append(r"\+")
    backslashes = "" if character.isalnum() else r"\\{0,3}"
    return f"(?:(?i:{'|'.join(escapes)})|{backslashes}{re.escape(character)})"
