"""Where a printed value lands, and how it is made harmless there."""

import re
from collections.abc import Callable
from enum import StrEnum
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

import msgspec
from markupsafe import escape

from fanfold.templates.values import Unrenderable, as_text

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Landing(StrEnum):
    TEXT = "text"
    HTML = "html"
    JSON = "json"
    URL = "url"
    HEADER = "header"

    @classmethod
    def of_file(cls, name: str) -> "Landing":
        suffix = PurePosixPath(name.lower().removesuffix(".j2").removesuffix(".jinja")).suffix
        if suffix in (".html", ".htm", ".xhtml", ".xml", ".svg"):
            return cls.HTML
        return cls.JSON if suffix == ".json" else cls.TEXT

    @classmethod
    def of_content_type(cls, content_type: str) -> "Landing":
        subtype = re.split("[/+]", content_type.partition(";")[0].strip().lower())[-1]
        known = {"html": cls.HTML, "xml": cls.HTML, "json": cls.JSON, "x-ndjson": cls.JSON}
        return cls.URL if subtype == "x-www-form-urlencoded" else known.get(subtype, cls.TEXT)


class Escaped(str):
    """The output of a macro or a block, whose values were escaped as they were printed."""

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


PRINTERS: dict[Landing, Callable[[Any, str], str]] = {
    Landing.TEXT: as_text,
    Landing.HTML: _in_html,
    Landing.JSON: _in_json,
    Landing.URL: _in_url,
    Landing.HEADER: _in_header,
}

# An expression that ends in one of these filters is printed as it is.
ESCAPING_FILTERS = {Landing.JSON: ("safe", "tojson"), Landing.URL: ("safe", "urlencode")}
