"""The contexts in which a value is printed, and how it is escaped in each."""

import re
from collections.abc import Callable
from enum import StrEnum
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

import msgspec
from markupsafe import Markup, escape

from fanfold.base.text import CONTROL
from fanfold_jobs.templates.values import Unrenderable, as_text

_NOT_IN_A_LINK = re.compile(r'[\s"<>]|%(?![0-9A-Fa-f]{2})')
_PERCENT_ENCODED = re.compile(r"[\w.~+-]*+(?:%[0-9A-Fa-f]{2}[\w.~+-]*+)+", re.A)


class OutputContext(StrEnum):
    """What kind of text a template gives, which decides how its values are escaped."""

    TEXT = "text"
    """Printed as it is, as in a password or a file's name."""
    PROSE = "prose"
    """Plain text for a reader, which may show links."""
    HTML = "html"
    JSON = "json"
    URL = "url"
    HEADER = "header"

    @classmethod
    def of_file(cls, name: str) -> "OutputContext | None":
        suffix = PurePosixPath(name.lower().removesuffix(".j2").removesuffix(".jinja")).suffix
        if suffix in (".html", ".htm", ".xhtml", ".xml", ".svg"):
            return cls.HTML
        return cls.JSON if suffix == ".json" else None

    @classmethod
    def of_content_type(cls, content_type: str) -> "OutputContext":
        subtype = re.split("[/+]", content_type.partition(";")[0].strip().lower())[-1]
        known = {"html": cls.HTML, "xml": cls.HTML, "json": cls.JSON, "x-ndjson": cls.JSON}
        return cls.URL if subtype == "x-www-form-urlencoded" else known.get(subtype, cls.PROSE)


class Escaped(str):
    """The output of `urlencode`, or of a macro or a block, whose values are escaped already."""

    __slots__ = ()


def _in_html(value: Any, label: str) -> str:
    return escape(as_text(value, label))


def _in_json(value: Any, label: str) -> str:
    if isinstance(value, Escaped):
        return value
    return msgspec.json.encode(str.__str__(as_text(value, label)))[1:-1].decode()


def _in_url(value: Any, label: str) -> str:
    return value if isinstance(value, Escaped) else quote(as_text(value, label), safe="")


def _in_header(value: Any, label: str) -> str:
    text = as_text(value, label)
    if CONTROL.search(text):
        raise Unrenderable(f"{label} holds a line break or a control character")
    return text


def _unescaped(value: Any, label: str) -> str:
    return value.unescape() if isinstance(value, Markup) else as_text(value, label)


def _in_query(value: Any, label: str) -> str:
    """A source may give a token that is encoded already, which a second encoding would spoil."""
    text = _unescaped(value, label)
    return text if _PERCENT_ENCODED.fullmatch(text) else quote(text, safe="")


def _in_path(value: Any, label: str) -> str:
    """The value may be all the rest of the link, so only what no link can hold is encoded."""
    return _NOT_IN_A_LINK.sub(lambda found: quote(found[0]), _unescaped(value, label))


def _in_unquoted_attribute(value: Any, label: str) -> str:
    if isinstance(value, Markup):
        return value
    return Markup(re.sub(r"[ \t\n\f\r]", lambda it: f"&#{ord(it[0])};", _in_html(value, label)))


def _in_cdata(value: Any, label: str) -> str:
    return Markup(str(as_text(value, label)).replace("]]>", "]]]]><![CDATA[>"))


def _in_html_in_json(value: Any, label: str) -> str:
    return value if isinstance(value, Escaped) else _in_html(value, label)


# For a place within a template. A value goes through these before its context's printer.
ENCODERS: dict[str, Callable[[Any, str], str]] = {
    ":query": _in_query,
    ":path": _in_path,
    ":unquoted": _in_unquoted_attribute,
    ":cdata": _in_cdata,
    ":html": _in_html_in_json,
}

PRINTERS: dict[OutputContext, Callable[[Any, str], str]] = {
    OutputContext.TEXT: as_text,
    OutputContext.PROSE: as_text,
    OutputContext.HTML: _in_html,
    OutputContext.JSON: _in_json,
    OutputContext.URL: _in_url,
    OutputContext.HEADER: _in_header,
}

# An expression that ends in one of these filters is printed as it is.
ESCAPING_FILTERS = {
    OutputContext.JSON: ("safe", "tojson"),
    OutputContext.URL: ("safe", "urlencode"),
}
