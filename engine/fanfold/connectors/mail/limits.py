"""A delivery that is an e-mail."""

from datetime import timedelta

from msgspec import Struct

from fanfold_contracts.engine.limits import MIB

CONNECTIONS = 3
"""Few, as mail servers turn away a client that opens many."""
TIMEOUT = timedelta(minutes=2)
"""Long, as servers scan a message before they answer, and giving up leaves it unknown."""

RECIPIENTS = 100
"""As many as every server must take for one message."""
MAIL_BYTES = 32 * MIB
NAME_CHARACTERS = 150
HEADER_CHARACTERS = 2000
FILENAME_BYTES = 255


class Attachment(Struct, frozen=True, kw_only=True):
    lookup: str
    filename: str | None = None
    content_type: str | None = None


class Email(Struct, frozen=True, kw_only=True):
    sender: str
    to: tuple[str, ...]
    cc: tuple[str, ...] = ()
    bcc: tuple[str, ...] = ()
    reply_to: tuple[str, ...] = ()
    subject: str
    text: str | dict[str, str] | None = None
    html: str | dict[str, str] | None = None
    headers: dict[str, str] = {}
    attachments: tuple[Attachment, ...] = ()
