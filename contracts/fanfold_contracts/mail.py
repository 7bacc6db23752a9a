"""A delivery that is an e-mail."""

from msgspec import Struct


class Email(Struct, frozen=True, kw_only=True):
    sender: str
