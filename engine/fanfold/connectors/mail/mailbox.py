"""One checked address, with the name that is shown for it."""

import re
from collections.abc import Mapping, Sequence
from email.charset import Charset
from email.utils import quote
from typing import Self

from msgspec import Struct
from yarl import URL

from fanfold.base.text import CONTROL, trimmed
from fanfold.connectors.mail.limits import NAME_CHARACTERS

_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~\x80-\U0010ffff-]+"
# Quotes may also hold < > @ and \, but servers disagree on where such an address ends or leads.
_QUOTED = r'"[^"<>@\\]+"'
_ADDRESS = re.compile(rf"({_ATOM}(?:\.{_ATOM})*|{_QUOTED})@([A-Za-z0-9.\x80-\U0010ffff-]+)")
_LABEL = r"(?!-)[a-z0-9-]{1,63}(?<!-)"
_DOMAIN = re.compile(rf"{_LABEL}(?:\.{_LABEL})+|localhost")
_MAX_ADDRESS = 254
_UTF8 = Charset("utf-8")


class Mailbox(Struct, frozen=True):
    name: str
    address: str
    """With the domain in ASCII."""

    @classmethod
    def of(cls, name: str, address: str) -> Self:
        """Raises ValueError."""
        name, address = name.strip(), trimmed(address)
        if CONTROL.search(name):
            raise ValueError("a name holds a line break or a control character")
        if len(name) > NAME_CHARACTERS:
            raise ValueError(f"a name is over {NAME_CHARACTERS} characters long")
        if not (usable := _with_ascii_domain(address)):
            problem = "more than one" if address.count("@") > 1 else "not an"
            raise ValueError(f"{address[:100]!r} is {problem} e-mail address")
        return cls(name, usable)

    @property
    def domain(self) -> str:
        return self.address.rpartition("@")[2]

    def __str__(self) -> str:
        if not self.name:
            return self.address
        plain = all(word.isalnum() for word in self.name.split(" "))
        name = self.name if plain else f'"{quote(self.name)}"'
        return f"{name} <{self.address}>"

    def encoded(self) -> str:
        """The mailbox as a header spells it."""
        if is_plain(self.name):
            return str(self)
        # In one word, however long, since some readers put a space between two.
        name = _UTF8.header_encode(self.name)
        fold = "\r\n" if len(name) > 200 else ""
        return f"{name}{fold} <{self.address}>"


def is_plain(text: str) -> bool:
    """Whether a reader would show it as it is, and not decode a part of it."""
    return text.isascii() and "?=" not in text.partition("=?")[2]


def _with_ascii_domain(address: str) -> str | None:
    if len(address) > _MAX_ADDRESS or not address.isprintable():
        return None
    if not (match := _ADDRESS.fullmatch(address)):
        return None
    local, domain = match[1], match[2].lower()
    if not domain.isascii():
        try:
            # The standard library's codec would turn straße.de into strasse.de, another domain.
            domain = URL.build(host=domain).raw_host or ""
        except ValueError:
            return None
    usable = f"{local}@{domain}"
    fits = len(usable.encode()) <= _MAX_ADDRESS
    return usable if fits and _DOMAIN.fullmatch(domain) else None


MAX_LINE = 998


def address_lines(headers: Mapping[str, Sequence[Mailbox]]) -> str:
    return "".join(
        f"{name}: " + ",\r\n ".join(each.encoded() for each in mailboxes) + "\r\n"
        for name, mailboxes in headers.items()
        if mailboxes
    )
