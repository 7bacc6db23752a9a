"""The `[deliver.email]` table."""

import re
from dataclasses import replace
from typing import Annotated, Any, Self

from msgspec import field

from fanfold_jobs.calls.request_keys import check_header_name
from fanfold_jobs.keys.given import Given
from fanfold_jobs.keys.reader import read
from fanfold_jobs.keys.table import Must, Reader, Table, doc
from fanfold_jobs.keys.values import TextOrFile

_ADDRESS_KEYS = ("from", "to", "cc", "bcc", "reply_to")
_OWN_HEADERS = re.compile(
    r"date|message-id|mime-version|content-(type|transfer-encoding|disposition)|resent-.*"
)
_MEDIA_TYPE = re.compile(r'[\w.+-]+/[\w.+-]+( *; *[\w-]+=([\w.+-]+|"[\w .+-]*"))*', re.ASCII)
_LONGEST_HEADER_NAME = 76


class Attachment(Table, frozen=True, kw_only=True):
    lookup: Annotated[str, doc('A document, or a lookup with format = "bytes".')]
    filename: Annotated[str, doc("A template.")] | None = None
    content_type: Annotated[
        str | None,
        Must(_MEDIA_TYPE.fullmatch, 'must be a fixed media type, such as "image/png".'),
        doc("By default, the reply's."),
    ] = None


def _attachment(given: Given) -> Any:
    is_name = isinstance(given.value, str)
    return read(Attachment, replace(given, value={"lookup": given.value}) if is_name else given)


def _addresses(given: Given) -> tuple[str, ...]:
    return (given.value,) if isinstance(given.value, str) else tuple(given.value)


def _headers(given: Given) -> dict[str, str]:
    headers = {}
    for name, value in given.value.items():
        check_header_name(given, name, _LONGEST_HEADER_NAME)
        if (key := name.lower().replace("-", "_")) in ("subject", *_ADDRESS_KEYS):
            raise given[name].wrong(f"is set by deliver.email.{key}.")
        if _OWN_HEADERS.fullmatch(name.lower()):
            raise given[name].wrong("is not a header that a job may set.")
        headers[name] = str(value) if type(value) is int else read(str, given[name])
    return headers


_Addresses = Annotated[
    tuple[str, ...],
    Reader(_addresses, str | tuple[str, ...], "an address in quotes, or a list of those"),
    doc("Addresses, as templates."),
]


class MessageTable(Table, frozen=True, kw_only=True):
    sender: Annotated[str, doc("One address.")] = field(name="from")
    to: Annotated[_Addresses, Must(bool, "is missing.")]
    cc: _Addresses = ()
    bcc: _Addresses = ()
    reply_to: _Addresses = ()
    subject: Annotated[str, doc("A template.")]
    text: Annotated[TextOrFile, doc("The plain text. By default, the HTML's.")] | None = None
    html: Annotated[TextOrFile, doc("The HTML, in which values are escaped.")] | None = None
    headers: Annotated[
        dict[str, str], Reader(_headers, dict[str, str | int]), doc("Further headers.")
    ] = {}
    attachments: Annotated[
        tuple[Annotated[Attachment, Reader(_attachment, str | Attachment)], ...],
        Reader(wanted='a list such as ["pdf"] or [{ lookup = "pdf", filename = "letter.pdf" }]'),
        doc("Documents and lookups' files, each by its name or as a table."),
    ] = ()

    def completed(self, given: Given) -> Self:
        if self.text is None and self.html is None:
            raise given.wrong("needs text, html or both.")
        return self
