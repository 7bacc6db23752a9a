"""The keys that describe an HTTP request."""

import math
import re
from typing import Annotated, Self

from msgspec import structs

from fanfold.base.text import CONTROL
from fanfold_jobs.calls.auth import AuthTable
from fanfold_jobs.calls.body import BodyKeys
from fanfold_jobs.keys.given import Given
from fanfold_jobs.keys.reader import read
from fanfold_jobs.keys.table import Must, Reader, Table, doc
from fanfold_jobs.keys.values import TextOrBlank

HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
OWN_HEADERS = ("content-length", "content-type", "transfer-encoding")

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def check_header_name(headers: Given, name: str, longest: float = math.inf) -> None:
    if not HEADER_NAME.fullmatch(name) or len(name) > longest:
        raise headers[name].wrong("is not a valid name for a header.")
    if [each.lower() for each in headers.value].count(name.lower()) > 1:
        raise headers[name].wrong("is set twice.")


def _headers(given: Given) -> dict[str, str]:
    headers = {}
    for name, raw in given.value.items():
        headers[name] = value = str(raw) if type(raw) is int else read(TextOrBlank, given[name])
        check_header_name(given, name)
        if "{" not in value and CONTROL.search(value.strip()):
            raise given[name].wrong("must not hold a line break or a control character.")
        if name.lower() in OWN_HEADERS and name.lower() != "content-type":
            raise given[name].wrong("is set by Fanfold.")
    return headers


Url = Annotated[str, doc("A template. Only params and secrets can supply its host.")]
_Method = Annotated[
    str,
    Reader(lambda given: read(str, given).upper()),
    Must(_METHODS.__contains__, f"must be one of {', '.join(_METHODS)}."),
    doc("The HTTP method.", examples=list(_METHODS)),
]


class RequestKeys(BodyKeys, frozen=True, kw_only=True):
    """A request that sends something, as a delivery's or a hook's does."""

    url: Url
    method: _Method = "POST"
    headers: Annotated[
        dict[str, str],
        Reader(_headers, dict[str, str | int]),
        doc("Templates, which may use secrets."),
    ] = {}
    auth: Annotated[AuthTable, doc("How to log in.")] | None = None

    @property
    def retry_if(self) -> str | None:
        return None

    def completed(self, given: Given) -> Self:
        headers, content_type = dict(self.headers), self.content_type
        for name in self.headers:
            if self.auth and name.lower() == "authorization":
                raise given["headers"][name].wrong("cannot stand beside auth, which sets it.")
            # The content type is kept apart from the headers, since it is recorded with the body.
            if name.lower() == "content-type" and (value := headers.pop(name)):
                if content_type:
                    raise given["content_type"].wrong("is also set as a header.")
                content_type = value
        keys = BodyKeys.completed(
            structs.replace(self, headers=headers, content_type=content_type), given
        )
        if self.body is not None and not content_type:
            raise given["body"].wrong('needs a content_type, such as "text/plain".')
        return keys


class ReadReplyTable(Table, frozen=True, kw_only=True):
    retry_if: Annotated[str, doc("A condition over reply: try again if true.")] | None = None


class ReadRequestKeys(RequestKeys, frozen=True, kw_only=True):
    """A request that only reads, as a source's or a lookup's does."""

    method: _Method = "GET"
    reply: Annotated[ReadReplyTable, doc("What a reply means.")] = ReadReplyTable()

    @property
    def retry_if(self) -> str | None:
        return self.reply.retry_if

    def completed(self, given: Given) -> Self:
        keys = super().completed(given)
        is_post = self.has_body and "method" not in given
        return structs.replace(keys, method="POST") if is_post else keys
