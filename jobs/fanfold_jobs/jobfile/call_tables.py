"""The keys that every HTTP call in a job file has."""

import re
from typing import Any

from fanfold.base.text import CONTROL
from fanfold_contracts.engine.retry import Retry
from fanfold_jobs.jobfile.auth_table import read_auth
from fanfold_jobs.jobfile.definition import Call
from fanfold_jobs.jobfile.table import Table, stated
from fanfold_jobs.keys.template_files import TemplateFiles, is_file

PACE_KEYS = ("timeout", "retry", "concurrency", "rate")
CALL_KEYS = ("url", "method", "headers", "auth", "json", "form", "body", "content_type", *PACE_KEYS)
READ_KEYS = (*CALL_KEYS, "reply")
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
OWN_HEADERS = ("content-length", "content-type", "transfer-encoding")

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_SECONDS = {"s": 1, "m": 60, "h": 3600}


def read_call(
    table: Table, files: TemplateFiles, *, delivers: bool = False, retry: Retry | None = None
) -> Call:
    url = table.required_text("url")
    body = _body(table, files)
    method = (table.text("method") or ("POST" if body or delivers else "GET")).upper()
    if method not in _METHODS:
        raise table.wrong("method", f"must be one of {', '.join(_METHODS)}.")
    headers, content_type = _headers(table.table("headers"))
    if content_type and "content_type" in table:
        raise table.wrong("content_type", "is also set as a header.")
    if content_type := content_type or table.text("content_type"):
        _check_content_type(table, content_type)
    elif "body" in body:
        raise table.wrong("body", 'needs a content_type, such as "text/plain".')
    return Call(
        url=url,
        **read_auth(table),
        method=method,
        headers=headers,
        content_type=content_type,
        retry_if=None if delivers else _retry_if(table.table("reply")),
        **body,
        **read_pace(table, retry),
    )


def read_pace(table: Table, retry: Retry | None = None) -> dict[str, Any]:
    """The fields of a `Call` that `PACE_KEYS` set."""
    return stated(
        timeout=table.duration("timeout"),
        retry=_retry(table.table("retry"), retry or Retry()),
        concurrency=table.number("concurrency", 1, 10_000),
        rate=_rate(table),
    )


def read_content(table: Table, files: TemplateFiles) -> dict[str, Any]:
    """The fields of a `Call` that make a document which no request carries."""
    if content_type := table.text("content_type"):
        _check_content_type(table, content_type)
    return {**_body(table, files), "content_type": content_type}


def _retry_if(reply: Table) -> str | None:
    reply.allow(("retry_if",))
    return reply.text("retry_if")


def _body(table: Table, files: TemplateFiles) -> dict[str, Any]:
    given = [key for key in ("json", "form", "body") if key in table]
    if len(given) > 1:
        raise table.wrong(given[1], f"cannot stand beside {given[0]}, as a request has one body.")
    if "body" in table and not is_file(table.values["body"]):
        table.typed("body", str, 'text in quotes, or { file = "letter.html" }')
    if is_file(table.values.get("json")):
        raise table.wrong("json", "cannot be a file, but body with a content_type can.")
    if "form" in table:
        form = table.table("form")
        return {"form": {name: files.take(v, form.path(name)) for name, v in form.values.items()}}
    return {key: files.take(table.values[key], table.path(key)) for key in given}


def _headers(table: Table) -> tuple[dict[str, str], str | None]:
    """The content type comes apart from the rest, since it is recorded with the body."""
    headers, content_type = {}, None
    names = [name.lower() for name in table.values]
    for name, given in table.values.items():
        value = str(given) if type(given) is int else table.typed(name, str, "text in quotes") or ""
        if not HEADER_NAME.fullmatch(name):
            raise table.wrong(name, "is not a valid name for a header.")
        if names.count(name.lower()) > 1:
            raise table.wrong(name, "is set twice.")
        if "{" not in value and CONTROL.search(value.strip()):
            raise table.wrong(name, "must not hold a line break or a control character.")
        if name.lower() == "content-type":
            content_type = value
        elif name.lower() in OWN_HEADERS:
            raise table.wrong(name, "is set by Fanfold.")
        else:
            headers[name] = value
    return headers, content_type


def _check_content_type(table: Table, content_type: str) -> None:
    if not re.fullmatch(r"[\w.+-]+/[\w.+-]+ *(;[ -z]*)?", content_type, re.ASCII):
        raise table.wrong("content_type", 'must be a fixed media type, such as "text/html".')
    if re.search(r'charset *= *(?!"?utf-?8)', content_type, re.I):
        raise table.wrong(
            "content_type", "can name no charset but utf-8, in which bodies are sent."
        )


def _rate(table: Table) -> float | None:
    wanted = 'calls a second, minute or hour in quotes, such as "500/s", "100/m" or "1000/h"'
    if (text := table.typed("rate", str, wanted)) is None:
        return None
    match = re.fullmatch(r" *([0-9]{1,9}(?:\.[0-9]{1,6})?) */ *([smh]) *", text)
    if not match:
        raise table.wrong("rate", f"must be {wanted}.")
    per_second = float(match[1]) / _SECONDS[match[2]]
    if per_second < 1 / _SECONDS["h"]:
        raise table.wrong("rate", 'must be at least "1/h".')
    return per_second


def _retry(table: Table, default: Retry) -> Retry:
    table.allow(("attempts", "first", "max"))
    first, most = table.duration("first"), table.duration("max")
    if first and most and first > most:
        raise table.wrong("first", "must not be longer than max.")
    return Retry(
        attempts=table.number("attempts", 1, 10_000) or default.attempts,
        first=first or min(default.first, most or default.first),
        max=most or max(default.max, first or default.max),
    )
